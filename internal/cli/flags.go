package cli

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"cosmos/internal/settings"
	"cosmos/internal/usage"
)

// settingFlags are the flags of a command that are settings. They only collect
// text: the settings package parses it, as it does that of a config file.
type settingFlags struct {
	values []*settingFlag
	counts [len(countAliases)]int
	bf16   bool
}

type settingFlag struct {
	key   settings.Key
	texts []string
}

func (f *settingFlag) Set(text string) error {
	if !f.key.Value.Repeats {
		f.texts = nil // the last one wins, so that a script can append to a command
	}
	f.texts = append(f.texts, text)
	return nil
}

func (f *settingFlag) String() string { return strings.Join(f.texts, ",") }

func (f *settingFlag) Type() string { return f.key.Value.Kind }

// addSettingFlags gives cmd the named settings of a task, or all if none is named.
func addSettingFlags(cmd *cobra.Command, task settings.Task, names ...string) *settingFlags {
	flags := addFlagsOf(cmd, task, func(key settings.Key) bool {
		return key.Applies(task) && (len(names) == 0 || slices.Contains(names, key.Name))
	})
	for _, name := range names {
		cmd.Flags().Lookup(name).DefValue = "" // such a command may take it from its input
	}
	return flags
}

// addFlagsOf gives cmd the settings that it wants, with the defaults of a task.
func addFlagsOf(cmd *cobra.Command, task settings.Task, wanted func(settings.Key) bool) *settingFlags {
	flags := &settingFlags{}
	cmd.Flags().SortFlags = false
	cmd.Flags().SetNormalizeFunc(func(_ *pflag.FlagSet, name string) pflag.NormalizedName {
		return pflag.NormalizedName(settings.Canonical(name))
	})
	for _, key := range new(settings.Settings).Keys() {
		if !wanted(key) {
			continue
		}
		value := &settingFlag{key: key}
		flags.values = append(flags.values, value)
		flag := cmd.Flags().VarPF(value, key.Name, map[string]string{"output": "o"}[key.Name], key.Help)
		flag.Annotations = map[string][]string{groupAnnotation: {key.Group}}
		if !strings.Contains(key.Help, "(default") {
			flag.DefValue = settings.Default(key.Name, task)
		}
		if key.Value.Switch {
			flag.NoOptDefVal = "true"
		}
		if choices := completions(key); choices != nil {
			_ = cmd.RegisterFlagCompletionFunc(key.Name, choices) // fails only for a flag that does not exist
		}
	}
	return flags
}

func completions(key settings.Key) cobra.CompletionFunc {
	if key.Value.Choices != nil {
		return cobra.FixedCompletions(key.Value.Choices, cobra.ShellCompDirectiveNoFileComp)
	}
	if !strings.HasSuffix(key.Name, "model") {
		return nil
	}
	// With no match among the names, the shell offers paths.
	return func(_ *cobra.Command, _ []string, typed string) ([]string, cobra.ShellCompDirective) {
		return slices.DeleteFunc(settings.Presets(), func(name string) bool { return !strings.HasPrefix(name, typed) }), cobra.ShellCompDirectiveDefault
	}
}

// countAliases are the four ways in which NVIDIA's TensorRT demo asks for more outputs. They multiply.
var countAliases = [...]string{"num-images-per-prompt", "num-videos-per-prompt", "batch-size", "batch-count"}

// addAliases adds those of the demo's flags that are not just another name for one of ours.
func (f *settingFlags) addAliases(cmd *cobra.Command) {
	for i, name := range countAliases {
		cmd.Flags().IntVar(&f.counts[i], name, 1, "")
		cmd.Flags().Lookup(name).Hidden = true
	}
	cmd.Flags().BoolVar(&f.bf16, "bf16", false, "")
	cmd.Flags().Lookup("bf16").Hidden = true
}

// layer returns what the command line said, with any prompts that were given as arguments.
func (f *settingFlags) layer(cmd *cobra.Command, prompts ...string) (settings.Layer, error) {
	var layer settings.Layer
	for _, value := range f.values {
		texts, err := value.texts, error(nil)
		switch value.key.Name {
		case "prompt":
			texts = append(texts, prompts...)
		case "count":
			texts, err = f.multiply(cmd, texts)
		case "precision":
			if f.bf16 && texts == nil {
				texts = []string{"bf16"}
			}
		}
		if err != nil {
			return nil, err
		}
		if len(texts) > 0 {
			layer = append(layer, settings.Entry{Key: value.key.Name, Values: texts})
		}
	}
	return layer, nil
}

// multiply returns --count times its aliases.
func (f *settingFlags) multiply(cmd *cobra.Command, count []string) ([]string, error) {
	for i, name := range countAliases {
		if !cmd.Flags().Changed(name) {
			continue
		}
		sofar := 1
		if len(count) > 0 {
			var err error
			if sofar, err = strconv.Atoi(count[0]); err != nil {
				break // resolving will explain
			}
		}
		if f.counts[i] < 1 {
			return nil, usage.Errorf("--%s must be 1 or more, not %d", name, f.counts[i])
		}
		count = []string{fmt.Sprintf("%.0f", float64(sofar)*float64(f.counts[i]))}
	}
	return count, nil
}
