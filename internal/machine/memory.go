package machine

import (
	"math"
	"os"
	"strconv"
	"strings"

	"github.com/KimMachineGun/automemlimit/memlimit"
	"golang.org/x/sys/unix"
)

// hostMemory returns the bytes that this process can still allocate: the least that the machine,
// its container and its ulimits allow. Mapped weights are not counted, since the system can drop them.
func hostMemory() int64 {
	var size, data uint64 // that the process has already, where /proc tells it
	if statm, err := os.ReadFile("/proc/self/statm"); err == nil {
		fields := strings.Fields(string(statm))
		size, _ = strconv.ParseUint(fields[0], 10, 64)
		data, _ = strconv.ParseUint(fields[5], 10, 64)
	}
	least := uint64(math.MaxInt64)
	for resource, pages := range map[int]uint64{unix.RLIMIT_AS: size, unix.RLIMIT_DATA: data} {
		var limit unix.Rlimit
		if unix.Getrlimit(resource, &limit) == nil {
			least = min(least, limit.Cur-min(limit.Cur-1, pages*uint64(os.Getpagesize())))
		}
	}
	for _, source := range []memlimit.Provider{memlimit.FromCgroup, memlimit.FromSystem} {
		if limit, err := source(); err == nil {
			least = min(least, limit)
		}
	}
	return int64(least)
}
