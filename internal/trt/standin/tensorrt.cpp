// A stand-in for TensorRT or TensorRT-RTX, and its ONNX parser, on top of the stand-in for the driver. Its engines
// are ONNX models, which ONNX Runtime computes. It is compiled against the real headers,
// and ends the process if one of their rules is broken.
//
// STANDIN_FAIL and STANDIN_LOG work as they do for the driver, and so do these:
//
//   STANDIN_TENSORRT   its version, as major and minor (the headers')
//   STANDIN_ENGINE     "wrong" for engines that leave out half of each output, "sluggish" for ones that take long,
//                      "slow" for builds that never end, or the driver's faults "sticky", "crash" and "hang"

#include <NvInfer.h>
#include <NvOnnxParser.h>

#include <algorithm>
#include <map>
#include <memory>

#include "traps.h"
#include "worker.h"

#ifdef TRT_MAJOR_RTX
#define RTX true
#else
#define RTX false
#endif

#define RULE(rule) ((rule) ? void() : (fprintf(stderr, "stand-in: %s needs %s\n", __func__, #rule), abort()))

// CALL begins a function that reports its failure with a null result, and through the logger.
// Only TensorRT-RTX's builder needs no GPU.
#define CALL(name) \
	RULE(has_context() || (RTX && strcasestr(name, "build"))); \
	if (fails(name)) return error("the stand-in refuses"), nullptr

using namespace nvinfer1;

namespace {

constexpr int64_t scratch_bytes = 1000;
const std::string magic = "stand-in ";

ILogger *logger;
void error(const char *message) { logger->log(ILogger::Severity::kERROR, message); }

bool engines_are(const char *how) { return getenv("STANDIN_ENGINE") && std::string(getenv("STANDIN_ENGINE")) == how; }

// Each of TensorRT's interfaces forwards to a table of virtual functions.
template <class Interface, class Table> struct Facade : Interface {
	Table table;
	template <class... Arguments> explicit Facade(Arguments &&...arguments) : table(arguments...) { this->mImpl = &table; }
};

// A Parent must outlive its Children.
struct Parent {
	std::shared_ptr<int> token = std::make_shared<int>();
	~Parent() { RULE(token.use_count() == 1); }
};
using Child = std::shared_ptr<int>;

struct Memory : apiv::TrapVHostMemory {
	std::string bytes;
	explicit Memory(const std::string &bytes) : bytes(bytes) {}
	void *data() const noexcept override { return const_cast<char *>(bytes.data()); }
	size_t size() const noexcept override { return bytes.size(); }
};

// Timings hold a dot for each build that they have served.
struct Timings : apiv::TrapVTimingCache, Parent {
	std::string dots;
	explicit Timings(const std::string &dots) : dots(dots) {}
	IHostMemory *serialize() const noexcept override { return new Facade<IHostMemory, Memory>(dots); }
};

struct Network : apiv::TrapVNetworkDefinition, Parent {
	Child of_builder;
	std::string model;
	explicit Network(Child of) : of_builder(of) {}
};

struct Config : apiv::TrapVBuilderConfig {
	bool tf32 = true;
	Timings *timings = nullptr;
	IProgressMonitor *monitor = nullptr;
	size_t workspace = 0;

#if RTX
	int capabilities = 0, capability = 0;
	bool user_allocation = false;

	void setFlag(BuilderFlag flag) noexcept override {
		RULE(flag == BuilderFlag::kTF32 || flag == BuilderFlag::kREQUIRE_USER_ALLOCATION);
		(flag == BuilderFlag::kTF32 ? tf32 : user_allocation) = true;
	}
	bool setNbComputeCapabilities(int32_t count) noexcept override { return capabilities = count, true; }
	bool setComputeCapability(ComputeCapability c, int32_t index) noexcept override { return capability = int(c), index < capabilities; }
#else
	void setFlag(BuilderFlag flag) noexcept override { RULE(flag == BuilderFlag::kTF32), tf32 = true; }
#endif
	void setMemoryPoolLimit(MemoryPoolType pool, size_t bytes) noexcept override { RULE(pool == MemoryPoolType::kWORKSPACE), workspace = bytes; }
	void clearFlag(BuilderFlag flag) noexcept override { RULE(flag == BuilderFlag::kTF32), tf32 = false; }
	decltype(std::declval<IBuilderConfig>().setMaxAuxStreams(0)) setMaxAuxStreams(int32_t) noexcept override {
		return decltype(setMaxAuxStreams(0))(true);
	}
	void setProgressMonitor(IProgressMonitor *m) noexcept override { monitor = m; }
	ITimingCache *createTimingCache(const void *blob, size_t size) const noexcept override {
		return new Facade<ITimingCache, Timings>(std::string(static_cast<const char *>(blob), size));
	}
	bool setTimingCache(const ITimingCache &cache, bool ignore_mismatch) noexcept override {
		RULE(!ignore_mismatch);
		auto *given = &const_cast<Timings &>(static_cast<const Facade<ITimingCache, Timings> &>(cache).table);
		if (fails("setTimingCache") && !given->dots.empty()) return error("the timings are another GPU's"), false;
		return timings = given, true;
	}
};

struct Builder : apiv::TrapVBuilder, Parent {
	Child of_timings;

	IBuilderConfig *createBuilderConfig() noexcept override { return new Facade<IBuilderConfig, Config>; }
	INetworkDefinition *createNetworkV2(NetworkDefinitionCreationFlags) noexcept override {
		return new Facade<INetworkDefinition, Network>(token);
	}
	IHostMemory *buildSerializedNetwork(INetworkDefinition &n, IBuilderConfig &c) noexcept override {
		CALL("buildSerializedNetwork");
		auto &network = static_cast<Facade<INetworkDefinition, Network> &>(n).table;
		auto &config = static_cast<Facade<IBuilderConfig, Config> &>(c).table;
		RULE(!network.model.empty() && config.workspace > 0 && RTX == !config.timings);
		while (engines_are("slow") && config.monitor->stepComplete("timing", 0)) usleep(1000);
		if (engines_are("slow")) return error("the build was cancelled"), nullptr;

		std::string note = "built with" + std::string(config.tf32 ? "" : "out") + " TF32";
#if RTX
		RULE(config.user_allocation);
		note += " for " + std::to_string(config.capability);
#else
		note += " and timings [" + config.timings->dots + "]";
		of_timings = config.timings->token;
		config.timings->dots += '.';
#endif
		logger->log(ILogger::Severity::kWARNING, note.c_str());
		logger->log(ILogger::Severity::kINFO, "chatter");
		return new Facade<IHostMemory, Memory>(magic + network.model);
	}
};

struct ParserError : nvonnxparser::TrapIParserError {
	std::string text;
	const char *desc() const override { return text.c_str(); }
};

struct Parser : nvonnxparser::TrapIParser {
	Network &network;
	Child of_network;
	ParserError fault;

	explicit Parser(Network &network) : network(network), of_network(network.token) {}
	bool parse(const void *data, size_t size, const char *) noexcept override {
		std::string model(static_cast<const char *>(data), size);
		fault.text = fails("parse") ? "the stand-in refuses" : ask({"check", model})[0];
		if (fault.text.empty()) network.model = model;
		return fault.text.empty();
	}
	int getNbErrors() const noexcept override { return !fault.text.empty(); }
	const nvonnxparser::IParserError *getError(int) const noexcept override { return &fault; }
};

struct Tensor {
	std::string name;
	bool output;
	int64_t bytes;
	char *address = nullptr;

	bool operator==(const Tensor &other) const { return address == other.address; }
	bool overlaps(const Tensor &other) const { return address < other.address + other.bytes && other.address < address + bytes; }
};

struct Context : apiv::TrapVExecutionContext {
	Child of_engine;
	std::string model;
	std::shared_ptr<std::vector<Tensor>> bound; // the model's tensors, and then the scratch

	Context(Child of, const std::string &model, std::vector<Tensor> tensors) : of_engine(of), model(model) {
		tensors.push_back({"", true, scratch_bytes});
		bound = std::make_shared<std::vector<Tensor>>(tensors);
	}
	~Context() override { RULE(has_context()); }

	void setDeviceMemoryV2(void *memory, int64_t size) noexcept override {
		RULE(size >= scratch_bytes && uintptr_t(memory) % 512 == 0);
		setTensorAddress("", memory);
	}
	bool setTensorAddress(const char *name, void *data) noexcept override {
		auto t = std::find_if(bound->begin(), bound->end(), [&](auto &t) { return t.name == name; });
		RULE(t != bound->end() && uintptr_t(data) % 256 == 0);
		return t->address = static_cast<char *>(data), true;
	}

	bool enqueueV3(cudaStream_t stream) noexcept override {
		RULE(has_context() && is_stream(stream));
		if (fails("enqueueV3")) return error("the stand-in refuses"), false;
		for (auto &t : *bound) {
			RULE(on_device(t.address, t.bytes));
			for (auto &other : *bound) RULE(&t == &other || !t.output || !t.overlaps(other));
		}
		for (const char *fault : {"sticky", "crash", "hang"}) enqueue_fault(stream, engines_are(fault) ? fault : "");
		for (int i = 0; engines_are("sluggish") && i < 10000; i++) enqueue(stream, [] {});
		enqueue(stream, [model = model, tensors = *bound, context = std::weak_ptr(bound), runs = std::make_shared<int>()] {
			bool replayed = ++*runs > 1; // by a CUDA graph, whose context must be as it was
			RULE(!context.expired() && (!replayed || tensors == *context.lock()));
			compute(model, tensors);
		});
		return true;
	}

	static void compute(const std::string &model, const std::vector<Tensor> &tensors) {
		memset(tensors.back().address, 0xff, scratch_bytes);
		Parts request{"run", model};
		for (auto &t : tensors) {
			if (!t.output) request.emplace_back(t.address, t.bytes);
		}
		Parts reply = ask(request);
		RULE(reply[0].empty());
		for (size_t i = 1; i < reply.size(); i++) {
			memcpy(tensors[request.size() - 3 + i].address, reply[i].data(), reply[i].size() / (engines_are("wrong") ? 2 : 1));
		}
	}
};

#if RTX
struct Kernels : apiv::TrapVRuntimeCache, Parent {
	std::string compiled;
	IHostMemory *serialize() const noexcept override { return new Facade<IHostMemory, Memory>(compiled); }
	bool deserialize(const void *blob, size_t size) noexcept override {
		if (fails("deserialize")) return error("the kernels are another driver's"), false;
		return compiled.assign(static_cast<const char *>(blob), size), true;
	}
};

struct RuntimeConfig : apiv::TrapVRuntimeConfig {
	Child of_engine, of_kernels;
	Kernels *kernels = nullptr;
	ExecutionContextAllocationStrategy strategy = ExecutionContextAllocationStrategy::kSTATIC;

	explicit RuntimeConfig(Child of) : of_engine(of) {}
	void setExecutionContextAllocationStrategy(ExecutionContextAllocationStrategy s) noexcept override { strategy = s; }
	IRuntimeCache *createRuntimeCache() const noexcept override { return new Facade<IRuntimeCache, Kernels>; }
	bool setRuntimeCache(const IRuntimeCache &cache) noexcept override {
		kernels = &const_cast<Kernels &>(static_cast<const Facade<IRuntimeCache, Kernels> &>(cache).table);
		return of_kernels = kernels->token, true;
	}
};
#endif

struct Engine : apiv::TrapVCudaEngine, Parent {
	Child of_runtime;
	std::string model;
	std::vector<Tensor> tensors;

	Engine(Child of, const std::string &model) : of_runtime(of), model(model) {
		Parts ports = ask({"check", model});
		for (size_t i = 1; i < ports.size(); i++) {
			tensors.push_back({ports[i].substr(ports[i].rfind(' ') + 1), ports[i][0] == 'o', atoll(strchr(ports[i].c_str(), ' '))});
		}
	}
	~Engine() override { RULE(has_context()); }

	int64_t getDeviceMemorySizeV2() const noexcept override { return scratch_bytes; }
	int32_t getNbIOTensors() const noexcept override { return tensors.size(); }
	// Nothing promises the model's order.
	const char *getIOTensorName(int32_t index) const noexcept override { return tensors.at(tensors.size() - 1 - index).name.c_str(); }
	IExecutionContext *createExecutionContext(ExecutionContextAllocationStrategy strategy) noexcept override {
		CALL("createExecutionContext");
		RULE(strategy == ExecutionContextAllocationStrategy::kUSER_MANAGED);
		return new Facade<IExecutionContext, Context>(token, model, tensors);
	}
#if RTX
	IRuntimeConfig *createRuntimeConfig() noexcept override { return new Facade<IRuntimeConfig, RuntimeConfig>(token); }
	IExecutionContext *createExecutionContextWithRuntimeConfig(IRuntimeConfig *c) noexcept override {
		auto &config = static_cast<Facade<IRuntimeConfig, RuntimeConfig> *>(c)->table;
		RULE(config.kernels);
		if (config.kernels->compiled != model) fails("compile"), config.kernels->compiled = model;
		return createExecutionContext(config.strategy);
	}
#endif
};

struct Runtime : apiv::TrapVRuntime, Parent {
	ICudaEngine *deserializeCudaEngine(const void *blob, size_t size) noexcept override {
		CALL("deserializeCudaEngine");
		std::string plan(static_cast<const char *>(blob), size);
		RULE(plan.rfind(magic, 0) == 0);
		return new Facade<ICudaEngine, Engine>(token, plan.substr(magic.size()));
	}
};

int version(int part, int otherwise) {
	int parts[2];
	return getenv("STANDIN_TENSORRT") && sscanf(getenv("STANDIN_TENSORRT"), "%d.%d", parts, parts + 1) == 2 ? parts[part] : otherwise;
}

void adopt(void *given) {
	RULE(given && (!logger || logger == given));
	logger = static_cast<ILogger *>(given);
}

} // namespace

int32_t getInferLibMajorVersion() noexcept { return version(0, NV_TENSORRT_MAJOR); }
int32_t getInferLibMinorVersion() noexcept { return version(1, NV_TENSORRT_MINOR); }
int32_t getInferLibPatchVersion() noexcept { return 0; }
int32_t getInferLibBuildVersion() noexcept { return 0; }

void *createInferBuilder_INTERNAL(void *given, int32_t) noexcept {
	adopt(given);
	CALL("createInferBuilder");
	return static_cast<IBuilder *>(new Facade<IBuilder, Builder>);
}

void *createInferRuntime_INTERNAL(void *given, int32_t) noexcept {
	adopt(given);
	CALL("createInferRuntime");
	return static_cast<IRuntime *>(new Facade<IRuntime, Runtime>);
}

void *createNvOnnxParser_INTERNAL(void *network, void *given, int) noexcept {
	adopt(given);
	auto &table = static_cast<Facade<INetworkDefinition, Network> *>(static_cast<INetworkDefinition *>(network))->table;
	return static_cast<nvonnxparser::IParser *>(new Parser(table));
}
