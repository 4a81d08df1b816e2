package machine

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"cosmos/internal/ml/backend/safety"
	"cosmos/internal/model/hub"
	"cosmos/internal/sys/usage"
)

// gpuSettings are what the environment asks of any kind of GPU.
type gpuSettings struct {
	reserve int64 // bytes
	trace   bool
	timeout time.Duration
	checks  safety.Options
}

// gpuSettings reads them. evict frees the GPU's memory for a check.
func (m *Machine) gpuSettings(evict func() error) (gpuSettings, error) {
	reserve, reserveErr := numberFrom("COSMOS_GPU_RESERVE_MIB")
	timeout, timeoutErr := numberFrom("COSMOS_GPU_TIMEOUT")
	s := gpuSettings{reserve: reserve << 20, timeout: time.Duration(timeout) * time.Second}
	s.checks = safety.Options{Warn: m.Observer.Warn, Note: m.Observer.Note, Evict: evict}
	for word := range strings.FieldsFuncSeq(strings.ToLower(os.Getenv("COSMOS_CUDA_DEBUG")), func(r rune) bool { return r == ',' || r == ' ' }) {
		switch word {
		case "trace":
			s.trace = true
		case "unchecked":
			s.checks.Unchecked = true
		case "plain":
			s.checks.Plain = true
		default:
			m.Observer.Warn(fmt.Sprintf("COSMOS_CUDA_DEBUG takes trace, unchecked and plain, not %.40q", word))
		}
	}
	return s, cmp.Or(reserveErr, timeoutErr)
}

// underNet puts a GPU under the safety net, whose verdicts are kept in the cache.
func (s gpuSettings) underNet(gpu interface {
	safety.Device
	safety.Queue
}) (*safety.Net, error) {
	verdicts := ""
	if root := hub.OwnCache(); root != "" {
		verdicts = filepath.Join(root, "checks")
	}
	log := safety.NewLog(verdicts, gpu)
	log.Timeout = cmp.Or(s.timeout, log.Timeout)
	return safety.New(gpu, log, s.checks)
}

// numberFrom returns the value of an environment variable, or 0 if it has none.
func numberFrom(variable string) (int64, error) {
	text := strings.TrimSpace(os.Getenv(variable))
	n, err := strconv.ParseUint(cmp.Or(text, "0"), 10, 20)
	if err != nil {
		return 0, usage.Errorf("%s must be a whole number below a million, not %.40q", variable, text)
	}
	return int64(n), nil
}
