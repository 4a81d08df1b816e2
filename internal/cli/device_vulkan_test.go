package cli_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"
)

// TestVulkanScripts runs testdata/vulkan/*.txtar on lavapipe.
func TestVulkanScripts(t *testing.T) {
	if os.Getenv("COSMOS_GGML_BACKEND") != "vulkan" {
		t.Skip("this needs lavapipe; run make test-ggml")
	}
	testscript.Run(t, testscript.Params{
		Dir:                 "testdata/vulkan",
		RequireExplicitExec: true,
		Cmds:                scriptCommands,
		Setup: func(env *testscript.Env) error {
			testdata, pathErr := filepath.Abs("../../testdata")
			env.Setenv("TESTDATA", testdata)
			env.Setenv("COSMOS_CACHE_DIR", t.TempDir())
			if cache, err := os.UserCacheDir(); err == nil { // compiling the shaders takes most of the time
				env.Setenv("MESA_SHADER_CACHE_DIR", cache)
			}
			for _, name := range []string{"COSMOS_GGML_LIBS", "VK_DRIVER_FILES", "GGML_VK_VISIBLE_DEVICES", "GGML_VK_DISABLE_COOPMAT", "GGML_VK_DISABLE_COOPMAT2", "GALLIVM_PERF", "LP_NUM_THREADS"} {
				if value, set := os.LookupEnv(name); set {
					env.Setenv(name, value)
				}
			}
			return pathErr
		},
	})
}
