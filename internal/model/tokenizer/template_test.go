package tokenizer

import (
	"strings"
	"testing"

	"github.com/ardanlabs/jinja"
)

func TestARunawayTemplateIsRefused(t *testing.T) {
	for source, want := range map[string]string{
		`{% macro f(n) %}{{ f(n + 1) }}{% endmacro %}{{ f(0) }}`:                                                  "over 10000 steps",
		`{% for i in range(2000000000) %}x{% endfor %}`:                                                           "over 10000 steps",
		`{{ range(0, 1, 0) }}`:                                                                                    "over 10000 steps",
		`{% set s = 'x' * 999 %}{%- for a in s -%}{%for b in s%}{%endfor%}{% endfor %}`:                           "over 10000 steps",
		`{% set ns = namespace(s='x') %}{% for i in range(60) %}{% set ns.s = ns.s ~ ns.s %}{% endfor %}`:         "far longer",
		`{% set ns = namespace(all=[1]) %}{% for i in range(60) %}{% set ns.all = ns.all + ns.all %}{% endfor %}`: "far longer",
		`{% macro f(n, s='x') %}{{ f(n, s ~ s) }}{% endmacro %}{{ f(0) }}`:                                        "far longer",
		`{{ range('a') }}`:               "interface conversion",
		strings.Repeat("{{ 1 }}", 20000): "over 128 KiB",
	} {
		template, err := compile(source)
		if err == nil {
			_, err = render(template, nil, 0)
		}
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.100s: got %.200v, want %q", source, err, want)
		}
	}
}

func TestCountingStepsChangesNoText(t *testing.T) {
	for _, source := range []string{
		"a\n  {% for i in range(3, 0, -1) %}\n {{ i }} \n  {% endfor %}\nb",
		"a \n{%- for i in range(1, 3) -%} \n {{ i }} {% endfor -%} b",
		"{% set s = '%} {% for x in y %}' %}  {{ s }}{{ '{% set a = 1 %}' }}{# it's {% for #} c",
		"{% macro m(a, b='x, y', c=2) -%}\n {{ a }}{{ b }}{{ c }}\n{% endmacro %}\n{{ m(1) }}{% set block %} d {% endset %}{{ block }}",
	} {
		plain, err := jinja.Compile(source)
		if err != nil {
			t.Fatal(err)
		}
		counted, err := compile(source)
		if err != nil {
			t.Fatal(err)
		}
		want, _ := plain.Render(nil)
		if got, err := render(counted, nil, 0); err != nil || got != want || want == "" {
			t.Errorf("%q: got %q (%v), want %q", source, got, err, want)
		}
	}
}
