package cosmos3

import "testing"

// The expected texts are json.dumps(json.loads(text)) in Python.
func TestJSONIsWrittenAsPythonDoes(t *testing.T) {
	for text, want := range map[string]string{
		`{"b":1,"a":[true,null,{}],"b":[ ]}`:               `{"b": [], "a": [true, null, {}]}`,
		`[1.50, 1e3, 1e16, 0.00001, 0.0001, -0.0, -1e999]`: `[1.5, 1000.0, 1e+16, 1e-05, 0.0001, -0.0, -Infinity]`,
		`123456789012345678901234567890`:                   `123456789012345678901234567890`,
		`"é🚗 <a/> \"\\ \n\t\u0001\u007f"`:                  `"\u00e9\ud83d\ude97 <a/> \"\\ \n\t\u0001\u007f"`,
	} {
		if value, ok := parseJSON(text); !ok || dumps(value) != want {
			t.Errorf("%s became %s, want %s", text, dumps(value), want)
		}
	}
}
