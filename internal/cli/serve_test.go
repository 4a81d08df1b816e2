package cli_test

import (
	"bufio"
	"bytes"
	"encoding/json"
	"fmt"
	"image/gif"
	"io"
	"mime/multipart"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"
)

// A served is cosmos serve, which may be ended and started again.
type served struct {
	testing.TB
	args, env []string
	cmd       *exec.Cmd
	url       atomic.Value
	log       bytes.Buffer // of the processes that have ended
}

func serve(tb testing.TB, flags ...string) *served {
	s := &served{TB: tb, args: append([]string{"serve", "--listen", "127.0.0.1:0", "--state-dir", tb.TempDir()}, flags...)}
	s.env = append(os.Environ(), "COSMOS_CACHE_DIR="+tb.TempDir(), "COSMOS_API_KEY=", "HF_HUB_OFFLINE=1")
	s.start()
	tb.Cleanup(func() { s.end(syscall.SIGKILL) })
	return s
}

func (s *served) start() {
	s.cmd = exec.Command("cosmos", s.args...)
	s.cmd.Env, s.cmd.Stderr = s.env, &s.log
	out, _ := s.cmd.StdoutPipe()
	if err := s.cmd.Start(); err != nil {
		s.Fatal(err)
	}
	url, _ := bufio.NewReader(out).ReadString('\n')
	if !strings.HasSuffix(url, "/v1\n") {
		s.end(syscall.SIGKILL)
		s.Fatalf("the first line is %q\n%s", url, &s.log)
	}
	s.url.Store(strings.TrimSuffix(url, "/v1\n"))
}

func (s *served) end(signal syscall.Signal) (exitCode int) {
	s.url.Store("")
	_ = s.cmd.Process.Signal(signal)
	_ = s.cmd.Wait()
	return s.cmd.ProcessState.ExitCode()
}

// call tries until a server answers. It returns nil once the test has failed.
func (s *served) call(method, path string, header http.Header, body []byte) []byte {
	for deadline := time.Now().Add(3 * time.Minute); !s.Failed(); time.Sleep(20 * time.Millisecond) {
		request, _ := http.NewRequestWithContext(s.Context(), method, s.url.Load().(string)+path, bytes.NewReader(body))
		request.Header = header
		response, err := http.DefaultClient.Do(request)
		if err == nil {
			var reply []byte
			reply, err = io.ReadAll(response.Body)
			response.Body.Close()
			if err == nil && response.StatusCode == http.StatusOK {
				return reply
			} else if err == nil && response.StatusCode != http.StatusServiceUnavailable {
				s.Errorf("%s %s: %s", method, path, reply)
			}
		}
		if time.Now().After(deadline) {
			s.Errorf("%s %s: %v", method, path, err)
		}
	}
	return nil
}

func (s *served) get(path string) []byte { return s.call(http.MethodGet, path, http.Header{}, nil) }

// submit queues a GIF that continues a picture, and returns its path in the API.
func (s *served) submit(prompt string, seed int, picture []byte) string {
	var body bytes.Buffer
	form := multipart.NewWriter(&body)
	for name, value := range map[string]string{"prompt": prompt, "seed": strconv.Itoa(seed), "output_format": "gif"} {
		_ = form.WriteField(name, value)
	}
	file, _ := form.CreateFormFile("input_reference", "picture.png")
	_, _ = file.Write(picture)
	form.Close()
	header := http.Header{"Content-Type": {form.FormDataContentType()}, "Idempotency-Key": {strconv.Itoa(seed)}}
	var video struct{ ID string }
	_ = json.Unmarshal(s.call(http.MethodPost, "/v1/videos", header, body.Bytes()), &video)
	return "/v1/videos/" + video.ID
}

func (s *served) await(video string) {
	for !s.Failed() {
		if reply := s.get(video); bytes.Contains(reply, []byte(`"status":"completed"`)) {
			return
		} else if bytes.Contains(reply, []byte(`"status":"failed"`)) {
			s.Errorf("%s", reply)
		}
		time.Sleep(50 * time.Millisecond)
	}
}

const servedPicture = "../../testdata/frames/f4.png"

func TestServeLosesNoJobToKills(t *testing.T) {
	if testing.Short() {
		t.Skip("it is slow")
	}
	t.Parallel()
	const jobs, clients, prompt = 80, 16, "a red circle moving left"
	flags := strings.Fields("--model demo --width 16 --height 16 --num-frames 5 --steps 2 --threads 1")
	s, folder := serve(t, flags...), t.TempDir()
	gen := exec.Command("cosmos", "gen", "video2world", prompt, "--image", servedPicture, "--count", strconv.Itoa(jobs), "-o", filepath.Join(folder, "gen.gif"))
	gen.Args, gen.Env = append(gen.Args, flags...), s.env
	if out, err := gen.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	picture, _ := os.ReadFile(servedPicture)

	var done atomic.Int32
	var working sync.WaitGroup
	clips := make([][]byte, jobs)
	for client := range clients {
		working.Go(func() {
			for seed := client; seed < jobs; seed += clients {
				video := s.submit(prompt, seed, picture)
				s.await(video)
				clips[seed] = s.get(video + "/content")
				done.Add(1)
			}
		})
	}
	for i, signal := range []syscall.Signal{syscall.SIGKILL, syscall.SIGTERM, syscall.SIGKILL, syscall.SIGKILL, syscall.SIGTERM, syscall.SIGKILL} {
		for done.Load() < int32(5+11*i) {
			time.Sleep(5 * time.Millisecond)
		}
		if code := s.end(signal); signal == syscall.SIGTERM && code != 143 {
			t.Errorf("SIGTERM gave the exit code %d", code)
		}
		s.start()
	}
	working.Wait()
	listed := bytes.Count(s.get("/v1/videos?limit=1000"), []byte(`"object":"video"`))
	s.end(syscall.SIGTERM)
	if t.Failed() || listed != jobs {
		t.Fatalf("the server has %d jobs\n%s", listed, &s.log)
	}

	var previous *gif.GIF
	for seed, clip := range clips {
		made, _ := os.ReadFile(filepath.Join(folder, fmt.Sprintf("gen-%d.gif", seed)))
		want, err := gif.DecodeAll(bytes.NewReader(made))
		if got, _ := gif.DecodeAll(bytes.NewReader(clip)); err != nil || !reflect.DeepEqual(got, want) || reflect.DeepEqual(want, previous) {
			t.Errorf("the clip of seed %d is not gen's, or is that of another seed (%v)", seed, err)
		}
		previous = want
	}
	ends := map[string]int{}
	for _, line := range regexp.MustCompile(`video_\w+ completed`).FindAllString(s.log.String(), -1) {
		ends[line]++
		if ends[line] > 1 {
			t.Errorf("%s twice", line)
		}
	}
	if len(ends) < jobs-4 { // a kill may come between a result and its line
		t.Errorf("the log has the ends of %d jobs", len(ends))
	}
}

// BenchmarkServeOverhead reports the share of the time, from the first request to the last job's end, in which no
// network runs. Each of its 200 jobs has its own prompt, uploads a picture and writes a GIF.
func BenchmarkServeOverhead(b *testing.B) {
	const jobs = 200
	s := serve(b, "--model", "demo")
	picture, _ := os.ReadFile(servedPicture)
	s.get("/ready")
	seed := 0
	for b.Loop() {
		var last string
		for i := range jobs {
			seed++
			last = s.submit("a red circle moving left"+strings.Repeat(" a", i%15)+strings.Repeat(" red", i/15), seed, picture)
		}
		s.await(last)
	}
	metrics := s.get("/metrics")
	if !bytes.Contains(metrics, fmt.Appendf(nil, "cosmos_jobs_total{status=\"completed\"} %d\n", seed)) {
		b.Fatalf("%s", metrics)
	}
	var networks float64
	for _, match := range regexp.MustCompile(`stage="(?:t5|vae_encoder|transformer|vae)"} (\S+)`).FindAllSubmatch(metrics, -1) {
		seconds, _ := strconv.ParseFloat(string(match[1]), 64)
		networks += seconds
	}
	b.ReportMetric(100*(1-networks/b.Elapsed().Seconds()), "%-outside-networks")
}
