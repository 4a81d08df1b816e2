package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"image"
	"io"
	"os/exec"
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
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		out, survey := cmd.OutOrStdout(), machine.Examine()
		printFinding(out, "cosmos", Version())
		next := survey.Next
		for _, program := range []string{"ffmpeg", "ffprobe"} {
			state, err := examineProgram(cmd.Context(), program)
			if err != nil {
				state, next = "only video files need it: "+err.Error(), cmp.Or(next, "for video files, install ffmpeg: sudo apt-get install ffmpeg")
			}
			printFinding(out, program, state)
		}
		for _, f := range survey.Findings {
			printFinding(out, f.Subject, f.State)
		}
		var err error
		if *selfTest {
			err = testDevices(cmd, *name, survey.Devices)
		}
		printFinding(out, "next", cmp.Or(next, "nothing is missing"))
		return err
	}
	return cmd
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

func testDevices(cmd *cobra.Command, name string, devices []string) error {
	want, err := runSelfTest(cmd, name, "cpu", tensor.F32)
	if err != nil {
		return err
	}
	failed := 0
	for _, device := range devices {
		for _, precision := range []tensor.DType{tensor.F32, tensor.BF16} {
			if device == "cpu" && precision == tensor.F32 {
				continue
			}
			got, err := runSelfTest(cmd, name, device, precision)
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
			printFinding(cmd.OutOrStdout(), "self-test", fmt.Sprintf("%s in %v %s", device, precision, state))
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
