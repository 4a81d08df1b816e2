package checkpoint

// The tests use the families' formats. Those import this package, so formats_test.go sets these.
var (
	Known                               Catalog
	Predict2, Predict25, Anima, Cosmos3 *Format
	AnimaAdapter, T5, Qwen25VL, Qwen3   *Format
	Wan22                               *Format
)
