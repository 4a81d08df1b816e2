package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"image"
	"io"
	"os/exec"
	"regexp"
	"runtime"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"cosmos/internal/machine"
	"cosmos/internal/ml/backend/probe"
	"cosmos/internal/ml/tensor"
	"cosmos/internal/model"
	"cosmos/internal/pipeline"
	"cosmos/internal/settings"
)

// printFinding writes one line of the doctor's report.
func printFinding(w io.Writer, subject, state string) { fmt.Fprintf(w, "%-12s %s\n", subject, state) }

func newDoctorCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "doctor",
		Short:   "Say what this machine can run",
		Example: "  cosmos doctor --self-test",
		Args:    arguments(cobra.NoArgs),
	}
	selfTest := cmd.Flags().Bool("self-test", false, "also run a small job on each device, and compare it with the CPU's in fp32")
	name := cmd.Flags().String("model", "demo", "the `PATH` or name of the self-test's model")
	recheck := cmd.Flags().Bool("recheck", false, "forget which GPU kernels have passed or failed, so that they are checked again")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		survey, err := machine.Examine(cmd.Context(), newConsole(cmd.ErrOrStderr(), true), *recheck)
		if err != nil {
			return err
		}
		findings, next := []machine.Finding{{Subject: "cosmos", State: Version()}}, survey.Next
		for _, program := range []string{"ffmpeg", "ffprobe"} {
			state, err := examineProgram(cmd.Context(), program)
			if err != nil {
				state, next = "only video files need it: "+err.Error(), cmp.Or(next, "for video files, install ffmpeg: sudo apt-get install ffmpeg")
			}
			findings = append(findings, machine.Finding{Subject: program, State: state})
		}
		findings = append(findings, survey.Findings...)
		for _, f := range findings {
			printFinding(cmd.OutOrStdout(), f.Subject, f.State)
		}
		if *selfTest {
			state := "all passed"
			if err = testDevices(cmd, *name, survey.Devices); err != nil {
				state = "it failed"
			}
			findings = append(findings, machine.Finding{Subject: "self-test", State: state})
		}
		printReport(cmd.OutOrStdout(), append(findings, survey.Failures...), cmp.Or(next, "nothing is missing"))
		return err
	}
	return cmd
}

// printReport writes the block to paste. It is indented, so that a script finds each subject once. Scripts also read its last line.
func printReport(w io.Writer, findings []machine.Finding, next string) {
	fmt.Fprint(w, "\nTo report a problem, paste all that follows. It holds no path and no token.\n\n")
	for _, f := range slices.Insert(findings, 1, machine.Finding{Subject: "system", State: runtime.GOOS + " on " + runtime.GOARCH}) {
		fmt.Fprint(w, "    ")
		printFinding(w, f.Subject, withoutPaths(f.State))
	}
	printFinding(w, "next", withoutPaths(next))
}

var (
	searched = regexp.MustCompile(` is not in [^;]*`)
	// A path may hold spaces, so all from the first slash to the last one's word is taken for one.
	anyPath = regexp.MustCompile(`(^|[\s(="'])[^\s(="']*/(.*/)?[^\s:;,)"']*`)
)

// withoutPaths returns a text on one line, with none of the user's paths.
func withoutPaths(text string) string {
	text = searched.ReplaceAllString(strings.ReplaceAll(text, "\n", "; "), " was not found")
	return strings.Replace(anyPath.ReplaceAllString(text, "$1..."), ", ...", "", 1)
}

func examineProgram(ctx context.Context, program string) (state string, err error) {
	run := exec.CommandContext(ctx, program, "-version")
	out, err := run.Output()
	if words := strings.Fields(string(out)); err == nil && len(words) > 2 {
		return words[2] + ", " + run.Path, nil
	}
	return "", cmp.Or(err, errors.New("it gives no version"))
}

// The self-test's job passes through every network. Two steps without guidance keep its pixels near
// those of float32: a level of 8 bits here and there in float32, and 1e-2 to 3e-2 away in bf16.
const selfTestJob = "{prompt: a red circle moving left, width: 64, height: 64, num-frames: 9, cond-frames: 5, steps: 2, guidance-scale: 0}"

var selfTestLimits = map[tensor.DType]float64{tensor.F32: 2e-3, tensor.BF16: 6e-2}

func testDevices(cmd *cobra.Command, name string, devices []machine.Device) error {
	want, err := runSelfTest(cmd, name, "cpu", tensor.F32)
	if err != nil {
		return err
	}
	failed := 0
	for _, device := range devices {
		for _, precision := range device.Precisions {
			if device.Name == "cpu" && precision == tensor.F32 {
				continue
			}
			got, err := runSelfTest(cmd, name, device.Name, precision)
			state := fmt.Sprint("FAILED: ", err)
			if err == nil {
				off, limit := probe.Distance(got, want), selfTestLimits[precision]
				state = fmt.Sprintf("passed: off by %.2g, limit %.2g", off, limit)
				if !(off <= limit) {
					state = strings.Replace(state, "passed", "FAILED", 1)
				}
			}
			if strings.HasPrefix(state, "FAILED") {
				failed++
			}
			printFinding(cmd.OutOrStdout(), "self-test", fmt.Sprintf("%s in %v %s", device.Name, precision, state))
		}
	}
	if failed > 0 {
		return fmt.Errorf("%d of the self-tests failed", failed)
	}
	return nil
}

// runSelfTest returns the pixels of a clip that continues a coloured ramp.
func runSelfTest(cmd *cobra.Command, name, device string, precision tensor.DType) ([]float32, error) {
	file, err := settings.Parse("the self-test", []byte(selfTestJob))
	if err != nil {
		return nil, err
	}
	s, err := settings.Request{Task: settings.Text2World, Layers: []settings.Layer{file.Layer}}.Resolve()
	if err != nil {
		return nil, err
	}
	s.Model, s.Device, s.Precision, s.Quiet = name, device, precision.String(), true
	devices, err := machine.Open(cmd.Context(), machineOptions(cmd, s))
	if err != nil {
		return nil, err
	}
	defer devices.Close()
	m, err := model.Open(cmd.Context(), s, hubOptions(cmd, s))
	if err != nil {
		return nil, err
	}
	defer m.Close()
	p := pipeline.New(m, devices.Placement, precision, &pipeline.Monitor{Observer: devices.Observer})
	defer p.Close()

	ramp := image.NewNRGBA(image.Rect(0, 0, s.Width, s.Height))
	for i := range ramp.Pix {
		ramp.Pix[i] = uint8(i / ramp.Stride * (i%4 + 1))
	}
	var clip frameList
	if err := p.Generate(cmd.Context(), model.SpecOf(s), []*image.NRGBA{ramp, ramp, ramp, ramp, ramp}, &clip); err != nil {
		return nil, err
	}
	return pipeline.Pixels(clip).Floats(), nil
}

// A frameList is a sink that keeps the frames.
type frameList []*image.NRGBA

func (*frameList) Latents(tensor.Tensor) error { return nil }

func (*frameList) Actions(tensor.Tensor) error { return nil }

func (l *frameList) Frame(frame *image.NRGBA) error {
	*l = append(*l, frame)
	return nil
}
