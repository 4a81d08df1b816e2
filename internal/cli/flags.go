package cli

import (
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"cosmos/internal/settings"
)

// settingFlags are the flags of a command that are settings. They only collect
// text: the settings package parses it, as it does that of a config file.
type settingFlags struct {
	values []*settingFlag
	nvidia *nvidiaFlags // nil if the command has none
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
	defaults := settings.Defaults(task)
	for _, key := range defaults.Keys() {
		if !wanted(key) {
			continue
		}
		value := &settingFlag{key: key}
		flags.values = append(flags.values, value)
		flag := cmd.Flags().VarPF(value, key.Name, map[string]string{"output": "o"}[key.Name], key.Help)
		flag.Annotations = map[string][]string{groupAnnotation: {key.Group}, settingAnnotation: {}}
		if help, _, inWords := strings.Cut(key.Help, " (default: the "); inWords && key.Text() != "" {
			flag.Usage = fmt.Sprintf("%s (default %s for %s)", help, key.Text(), defaults.Model)
		} else if !strings.Contains(key.Help, "(default") {
			flag.DefValue = key.Text()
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

// layer returns what the command line said, with any prompts that were given as arguments.
func (f *settingFlags) layer(cmd *cobra.Command, prompts ...string) (settings.Layer, error) {
	var layer settings.Layer
	for _, value := range f.values {
		texts := value.texts
		if value.key.Name == "prompt" {
			texts = append(texts, prompts...)
		}
		if len(texts) > 0 {
			layer = append(layer, settings.Entry{Key: value.key.Name, Values: texts})
		}
	}
	if f.nvidia == nil {
		return layer, nil
	}
	return f.nvidia.apply(cmd, layer)
}
