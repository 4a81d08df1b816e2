package cli

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"cosmos/internal/dataset"
	"cosmos/internal/job"
	"cosmos/internal/model"
	"cosmos/internal/model/hub"
	"cosmos/internal/settings"
	"cosmos/internal/sys/usage"
)

// setFlags are those of every command that reads a folder of outputs.
type setFlags struct {
	dataset.Options
	quiet bool
}

func (f *setFlags) add(cmd *cobra.Command, criticHelp string) {
	cmd.Flags().SortFlags = false
	cmd.Flags().StringVar(&f.Critic, "critic-name", "", criticHelp)
	cmd.Flags().BoolVar(&f.KeepStale, "keep-stale", false, "count outputs that no current job made as finished")
	cmd.Flags().BoolVar(&f.quiet, "quiet", false, "print only results and warnings")
}

const chooseCriticHelp = "use the scores of the critic with this `NAME` (default: the last that ran)"

// open reads the folder, and shows its warnings.
func (f *setFlags) open(cmd *cobra.Command, folder string) (*dataset.Set, *console, error) {
	console := newConsole(cmd.ErrOrStderr(), f.quiet)
	f.Environment = job.Environment{Hub: hub.Options{Offline: true}, Observer: console}
	f.Identify = model.NewIdentifier(cmd.Context(), func(settings.Settings) hub.Options { return f.Environment.Hub })
	set, err := dataset.Open(cmd.Context(), folder, f.Options)
	if err == nil {
		warnOf(set, console)
	}
	return set, console, err
}

// warnOf may be called again as the warnings grow, since a console says each thing once.
func warnOf(set *dataset.Set, console *console) {
	for _, warning := range set.Warnings {
		console.Warn(warning)
	}
}

// listCounts returns the likes of "3 rejected, 1 stale".
func listCounts(counts map[string]int) string {
	var texts []string
	for _, name := range slices.Sorted(maps.Keys(counts)) {
		texts = append(texts, fmt.Sprint(counts[name], " ", name))
	}
	return strings.Join(texts, ", ")
}

func newReportCommand() *cobra.Command {
	var flags setFlags
	var page string
	cmd := &cobra.Command{
		Use:   "report FOLDER",
		Short: "Write the page of review as one file, which needs no server",
		Long: "Write one web page that plays a folder's clips beside their sources, with their captions, scores and failures.\n" +
			"Mark clips on it, and put the rejected.txt that it saves into the folder. cosmos review spares you that step.",
		Example: "  cosmos report clips -o clips/review.html",
		Args:    arguments(cobra.ExactArgs(1)),
	}
	cmd.Flags().StringVarP(&page, "output", "o", "", "the page's `PATH` (default: review.html in the folder)")
	flags.add(cmd, chooseCriticHelp)
	cmd.RunE = func(_ *cobra.Command, args []string) error {
		set, _, err := flags.open(cmd, args[0])
		if err != nil {
			return err
		}
		if page == "" {
			page = set.Path("review.html")
		}
		if err := set.CheckCritic(); err != nil {
			return err
		}
		if err := set.WritePage(page); err != nil {
			return err
		}
		_, err = fmt.Fprintln(cmd.OutOrStdout(), page)
		return err
	}
	return cmd
}

type manifestCommand struct {
	*cobra.Command
	setFlags
	choice                dataset.Choice
	minScore, minFidelity float64
	export                dataset.Export
	lerobot               dataset.LeRobotOptions
}

func newManifestCommand() *cobra.Command {
	m := &manifestCommand{Command: &cobra.Command{
		Use:   "manifest FOLDER",
		Short: "List a folder's finished clips, and export them as a training set",
		Long: "Write FOLDER/metadata.jsonl, with a line for each clip that a current job made and that is not in rejected.txt.\n" +
			"Stale files are named on standard error, and left where they are.",
		Example: "  cosmos manifest clips\n" +
			"  cosmos manifest clips --best-of-seeds --min-score 0.6 --export set --validation 0.1\n" +
			"  cosmos manifest clips --drop-flagged --export set --layout lerobot --originals",
		Args: arguments(cobra.ExactArgs(1)),
	}}
	set := m.Flags()
	set.Float64Var(&m.minScore, "min-score", 0, "leave out the clips with a score below `X`, or with none")
	set.Float64Var(&m.minFidelity, "min-fidelity", 0, "leave out the restyled clips whose fidelity to their source is below `X`, from 0 to 1")
	set.BoolVar(&m.choice.BestOfSeeds, "best-of-seeds", false, "keep the highest score among the clips that differ in their seed alone")
	set.BoolVar(&m.choice.DropFlagged, "drop-flagged", false, "leave out the clips that score found frozen, black, duplicate or strayed")
	set.StringVar(&m.export.Folder, "export", "", "also copy the chosen clips to this `FOLDER`, with no local path inside them")
	set.StringVar(&m.export.Layout, "layout", dataset.HuggingFace, "the export's `LAYOUT`: huggingface, nvidia for videos/ and metas/, or lerobot")
	set.Float64Var(&m.export.Validation, "validation", 0, "put this `SHARE` of the episodes in validation/, and the others in train/")
	m.addLeRobotFlags()
	m.add(m.Command, chooseCriticHelp)
	m.RunE = func(_ *cobra.Command, args []string) error { return m.run(args[0]) }
	return m.Command
}

func (m *manifestCommand) check() error {
	given := m.Flags().Changed
	if given("min-score") {
		m.choice.MinScore = &m.minScore
	}
	if given("min-fidelity") {
		m.choice.MinFidelity = &m.minFidelity
	}
	m.export.Layout = strings.ToLower(m.export.Layout)
	switch e := m.export; {
	case math.IsNaN(m.minScore):
		return usage.Errorf("--min-score must be a number")
	case !(m.minFidelity >= 0 && m.minFidelity <= 1):
		return usage.Errorf("--min-fidelity must be from 0 to 1, such as 0.5, not %g", m.minFidelity)
	case e.Folder == "" && (given("export") || given("layout") || given("validation")):
		return usage.Errorf("give --export the folder to copy the clips to")
	case e.Layout != dataset.HuggingFace && e.Layout != dataset.NVIDIA && e.Layout != dataset.LeRobot:
		return usage.Errorf("--layout must be %s, %s or %s, not %.40q", dataset.HuggingFace, dataset.NVIDIA, dataset.LeRobot, e.Layout)
	case !(e.Validation >= 0 && e.Validation < 1):
		return usage.Errorf("--validation is a share of the episodes below 1, such as 0.1, not %g", e.Validation)
	}
	return m.checkLeRobotFlags()
}

func (m *manifestCommand) run(folder string) error {
	if err := m.check(); err != nil {
		return err
	}
	set, console, err := m.open(m.Command, folder)
	if err != nil {
		return err
	}
	chosen, leftOut, err := set.Choose(m.choice)
	if err = cmp.Or(set.CheckCritic(), err); err != nil {
		return err
	}
	flagged := 0
	for _, c := range set.Clips {
		if c.HasFile() && c.Status != job.Finished && !c.Rejected {
			console.Warn(staleWarning(set, c))
		}
	}
	for _, c := range chosen {
		flagged += min(len(c.Flags), 1)
	}
	if err := set.WriteManifest(m.Context(), chosen); err != nil {
		return err
	}
	console.Note(strings.TrimSuffix(fmt.Sprintf("%d listed; left out: %s", len(chosen), listCounts(leftOut)), "; left out: "))
	if flagged > 0 {
		console.Note(fmt.Sprintf("%d of them are frozen, black, duplicate or strayed; --drop-flagged leaves those out", flagged))
	}
	if len(set.Critics) > 1 {
		console.Note(fmt.Sprintf("the scores are those of %q; --critic-name chooses among %q", set.Critic, set.Critics))
	}
	if _, err := fmt.Fprintln(m.OutOrStdout(), set.Path(dataset.ManifestName)); err != nil || m.export.Folder == "" {
		return err
	}
	return m.exportChosen(set, chosen, console)
}

func (m *manifestCommand) exportChosen(set *dataset.Set, chosen []*dataset.Clip, console *console) error {
	m.export.Waiting = func() { console.Note("waiting for another export into " + m.export.Folder) }
	if m.export.Layout == dataset.LeRobot {
		return m.exportLeRobot(set, console)
	}
	exported, err := set.Export(m.Context(), chosen, m.export)
	warnOf(set, console)
	if err != nil {
		return err
	}
	if len(exported.Sides) > 1 {
		console.Note("exported: " + listCounts(exported.Sides))
	}
	if exported.Removed > 0 {
		console.Note(fmt.Sprintf("removed from the export: %d no longer chosen", exported.Removed))
	}
	if exported.Others > 0 {
		console.Note(fmt.Sprintf("kept in the export: %d from other folders, or whose originals are gone", exported.Others))
	}
	if exported.Edited > 0 {
		console.Note(fmt.Sprintf("kept in the export: your changes to %d of its lines and files", exported.Edited))
	}
	if _, err := fmt.Fprintln(m.OutOrStdout(), m.export.Folder); err != nil || len(exported.Damaged) == 0 {
		return err
	}
	for _, c := range exported.Damaged {
		console.Warn(staleWarning(set, c))
	}
	chosen = slices.DeleteFunc(chosen, func(c *dataset.Clip) bool { return c.Status == job.Damaged })
	return cmp.Or(set.WriteManifest(m.Context(), chosen),
		fmt.Errorf("%d damaged clips were left out; delete them and run their batch again, or reject them", len(exported.Damaged)))
}

func staleWarning(set *dataset.Set, c *dataset.Clip) string {
	if c.Status == job.Failed || c.Status == job.Blocked {
		return fmt.Sprintf("%s is stale: it is from an earlier run, and its job has since %s", set.Path(c.Name), strings.Replace(string(c.Status), "blocked", "been blocked", 1))
	}
	return fmt.Sprintf("%s is %s: %s", set.Path(c.Name), c.Status, c.Why)
}
