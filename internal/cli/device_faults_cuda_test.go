//go:build cuda

package cli_test

import (
	"cmp"
	"errors"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/disintegration/imaging"
)

// A workstation has the stand-in for a GPU, and has run no check yet.
type workstation struct {
	t      *testing.T
	folder string
	env    []string
}

func newWorkstation(t *testing.T, env ...string) workstation {
	needStandIn(t)
	w := workstation{t: t, folder: t.TempDir()}
	w.env = slices.Concat(os.Environ(), env, []string{"COSMOS_CACHE_DIR=" + freshCache(t), "COSMOS_PROMPT_CACHE_MIB=0"})
	return w
}

// A start is one run of cosmos, which draws a picture.
type start struct {
	*exec.Cmd
	stderr         strings.Builder
	picture, calls string
}

func (w workstation) begin(name string, env ...string) *start {
	s := &start{picture: filepath.Join(w.folder, name+".png"), calls: filepath.Join(w.folder, name+".log")}
	s.Cmd = exec.CommandContext(w.t.Context(), "cosmos", "gen", "txt2img", "a red circle", "--model", "demo", "--device", "cuda",
		"--steps", "2", "--guidance-scale", "0", "--quiet", "-o", s.picture)
	s.Env, s.Stderr = slices.Concat(w.env, env, []string{"STANDIN_LOG=" + s.calls}), &s.stderr
	if err := s.Start(); err != nil {
		w.t.Fatal(err)
	}
	return s
}

// finish runs cosmos, which must succeed with no message but a warning that has some text.
func (w workstation) finish(name, warning string, env ...string) *start {
	w.t.Helper()
	s := w.begin(name, env...)
	err, said := s.Wait(), s.stderr.String()
	if err != nil || strings.Count(said, "\n") != min(len(warning), 1) || !strings.Contains(said, warning) {
		w.t.Fatalf("the %s run gave %v and %q, want the warning %q", name, err, said, warning)
	}
	return s
}

func (s *start) count(call string) int {
	log, _ := os.ReadFile(s.calls)
	return strings.Count(string(log), "\n"+call+" ")
}

func (s *start) launches() int {
	return s.count("cuLaunchKernel") + s.count("cublasLtMatmul") + s.count("cudnnBackendExecute")
}

func (s *start) awaitHang(t *testing.T) {
	for deadline := time.Now().Add(2 * time.Minute); s.count("hang") == 0; time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("no kernel hung")
		}
	}
}

// levelsFrom returns the root mean square of the differences from another run's picture.
func (s *start) levelsFrom(t *testing.T, other *start) float64 {
	a, errA := imaging.Open(s.picture)
	b, errB := imaging.Open(other.picture)
	if err := errors.Join(errA, errB); err != nil {
		t.Fatal(err)
	}
	got, want, squares := imaging.Clone(a).Pix, imaging.Clone(b).Pix, 0.0
	for i := range want {
		squares += math.Pow(float64(got[i])-float64(want[i]), 2)
	}
	return math.Sqrt(squares / float64(len(want)))
}

// rounding is how many levels two sound runs in bf16 may be apart.
const rounding = 1.5

func TestCUDAFaultsCostSpeedAndNotThePicture(t *testing.T) {
	sound := newWorkstation(t).finish("sound", "")
	// Each size lies between those of the demo model's smallest operation of that kind and its largest.
	for operation, c := range map[string]struct{ size, kernel string }{
		"convolution": {"20000", "cuDNN's convolution"}, "product": {"3000", "cuBLASLt's product"}, "attention": {"1000", "cuDNN's attention"},
	} {
		for fault, first := range map[string]string{
			"wrong": "", "unplanned": "", "sticky": "it faulted: ", "crash": "SIGSEGV", "hang": "it hung",
		} {
			t.Run(operation+"/"+fault, func(t *testing.T) {
				t.Parallel()
				w, warning := newWorkstation(t, "STANDIN_FAULT="+operation+":"+fault+":"+c.size), "warning: "+c.kernel
				if fault == "wrong" {
					if off := w.finish("unchecked", "", "COSMOS_CUDA_DEBUG=unchecked").levelsFrom(t, sound); off < 2*rounding {
						t.Errorf("without the checks, the fault moves the picture by only %.2f levels", off)
					}
				}
				if first != "" {
					s := w.begin("first", "COSMOS_GPU_TIMEOUT=5")
					if err := s.Wait(); err == nil || !strings.Contains(s.stderr.String(), first) {
						t.Fatalf("the first run gave %v and %q", err, &s.stderr)
					}
				}
				if off := w.finish("checking", warning).levelsFrom(t, sound); off > rounding {
					t.Errorf("the picture is off by %.2f levels", off)
				}
				later, unchecked := w.finish("later", warning), w.finish("bare", warning, "COSMOS_CUDA_DEBUG=unchecked")
				if got, want := later.launches(), unchecked.launches(); got != want || later.levelsFrom(t, sound) > rounding {
					t.Errorf("a later run launched %d kernels, where the job takes %d, or its picture is off", got, want)
				}
			})
		}
	}
}

func TestCUDAShardsTellARunningCheckFromACrash(t *testing.T) {
	t.Parallel()
	w := newWorkstation(t)
	slow := w.begin("slow", "STANDIN_FAULT=convolution:hang:20000", "COSMOS_GPU_TIMEOUT=600")
	slow.awaitHang(t)
	w.finish("beside", "")

	// Its death is no fault of the kernel's.
	if err := cmp.Or(slow.Process.Kill(), slow.Wait()); err == nil {
		t.Fatal("it was not killed")
	}
	w.finish("after", "")
	doctor := exec.CommandContext(t.Context(), "cosmos", "doctor")
	doctor.Env = slices.Concat(w.env, []string{"STANDIN_GPUS=1"})
	if said, err := doctor.Output(); err != nil || !strings.Contains(string(said), " and 0 stepped down") {
		t.Errorf("the doctor gave %v and %s", err, said)
	}
}

func TestCUDAPlainAvoidsTheLibraries(t *testing.T) {
	t.Parallel()
	w := newWorkstation(t)
	plain := w.finish("plain", "", "COSMOS_CUDA_DEBUG=plain")
	if off := plain.levelsFrom(t, w.finish("sound", "")); off > rounding || plain.launches() != plain.count("cuLaunchKernel") {
		t.Errorf("the picture is off by %.2f levels, or a library ran", off)
	}
}
