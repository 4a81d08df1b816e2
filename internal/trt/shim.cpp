//go:build tensorrt

#include "shim.h"

#include <NvInfer.h>
#include <NvOnnxParser.h>
#include <dlfcn.h>

#include <cstdlib>
#include <cstring>
#include <memory>
#include <mutex>
#include <string>

// Other major versions lay out their virtual functions differently.
#ifdef TRT_MAJOR_RTX
#define RTX true
static_assert(NV_TENSORRT_MAJOR == 1 && NV_TENSORRT_MINOR >= 7, "cosmos needs the headers of TensorRT-RTX 1.7 or a later 1");
#else
#define RTX false
static_assert(NV_TENSORRT_MAJOR == 11, "cosmos needs the headers of TensorRT 11");
#endif

using namespace nvinfer1;
using std::unique_ptr;

// An engine must not outlive its runtime, so each has its own. Members go in reverse order.
struct trt_engine {
	unique_ptr<IRuntime> runtime;
	unique_ptr<ICudaEngine> engine;
#if RTX
	unique_ptr<IRuntimeCache> kernels;
	unique_ptr<IRuntimeConfig> config; // of all its contexts
#endif
};

struct trt_context {
	const trt_engine *of;
	unique_ptr<IExecutionContext> context;
};

namespace {

// TensorRT logs from threads of its own.
struct Log : ILogger {
	std::mutex mutex;
	std::string errors, warnings;

	void log(Severity severity, const char *message) noexcept override try {
		if (severity > Severity::kWARNING) return;
		std::lock_guard lock(mutex);
		(severity == Severity::kWARNING ? warnings : errors).append(message).push_back('\n');
	} catch (...) {
	}
};

// It keeps the first logger that it is given until the process has ended.
Log &logger = *new Log;

struct Canceller : IProgressMonitor {
	const int32_t *cancelled;

	explicit Canceller(const int32_t *cancelled) : cancelled(cancelled) {}
	void phaseStart(const char *, const char *, int32_t) noexcept override {}
	bool stepComplete(const char *, int32_t) noexcept override { return !__atomic_load_n(cancelled, __ATOMIC_RELAXED); }
	void phaseFinish(const char *) noexcept override {}
};

decltype(&createInferBuilder_INTERNAL) create_builder;
decltype(&createInferRuntime_INTERNAL) create_runtime;
decltype(&createNvOnnxParser_INTERNAL) create_parser;

// A Failure names the step that failed.
struct Failure {
	const char *step;
};

template <class T> T need(T result, const char *step) {
	if (!result) throw Failure{step};
	return result;
}

template <class T> unique_ptr<T> own(T *made, const char *step) { return unique_ptr<T>(need(made, step)); }

// guarded keeps every exception out of Go.
template <class F> const char *guarded(F work) noexcept {
	try {
		work();
		return nullptr;
	} catch (const Failure &failure) {
		return failure.step;
	} catch (const std::exception &e) {
		logger.log(ILogger::Severity::kERROR, e.what());
	} catch (...) {
	}
	return "an exception";
}

void *loaded(void *result, const char *step) {
	if (const char *reason = result ? nullptr : dlerror()) logger.log(ILogger::Severity::kERROR, reason);
	return need(result, step);
}

#define SYMBOL(library, name) reinterpret_cast<decltype(&name)>(loaded(dlsym(library, #name), "dlsym"))

trt_bytes copy(const void *data, size_t size) { return {memcpy(need(malloc(size + 1), "malloc"), data, size), size}; }

// What follows is all that differs between the two libraries. TensorRT times its kernels on the GPU
// as it builds. TensorRT-RTX builds for a compute capability with no GPU, and compiles when it loads.
#if RTX

// A timing cache would do nothing but ask for a GPU.
unique_ptr<ITimingCache> configure(IBuilderConfig &config, trt_options options, const void *, size_t) {
	config.setFlag(BuilderFlag::kREQUIRE_USER_ALLOCATION); // so that all its scratch is in our plan, and a run can be recorded
	need(config.setNbComputeCapabilities(1), "setNbComputeCapabilities");
	need(config.setComputeCapability(ComputeCapability(options.capability), 0), "setComputeCapability");
	return nullptr;
}

void restore_kernels(trt_engine &e, const void *kernels, size_t size) {
	e.config = own(e.engine->createRuntimeConfig(), "createRuntimeConfig");
	e.config->setExecutionContextAllocationStrategy(ExecutionContextAllocationStrategy::kUSER_MANAGED);
	e.kernels = own(e.config->createRuntimeCache(), "createRuntimeCache");
	if (size > 0 && !e.kernels->deserialize(kernels, size)) free(trt_take_log(true).data); // they are compiled again
	need(e.config->setRuntimeCache(*e.kernels), "setRuntimeCache");
}

trt_bytes serialize_kernels(const trt_engine &e) {
	auto kernels = own(e.kernels->serialize(), "serializing the runtime cache");
	return copy(kernels->data(), kernels->size());
}

IExecutionContext *new_context(trt_engine &e) { return e.engine->createExecutionContext(e.config.get()); }

#else

unique_ptr<ITimingCache> configure(IBuilderConfig &config, trt_options, const void *timings, size_t size) {
	unique_ptr<ITimingCache> cache(config.createTimingCache(timings, size));
	if (!cache || !config.setTimingCache(*cache, false)) { // it is from another driver, say
		free(trt_take_log(true).data);
		cache = own(config.createTimingCache(nullptr, 0), "createTimingCache");
		need(config.setTimingCache(*cache, false), "setTimingCache");
	}
	return cache;
}

void restore_kernels(trt_engine &, const void *, size_t) {}
trt_bytes serialize_kernels(const trt_engine &) { return {}; }
IExecutionContext *new_context(trt_engine &e) { return e.engine->createExecutionContext(ExecutionContextAllocationStrategy::kUSER_MANAGED); }

#endif

} // namespace

bool trt_is_rtx() { return RTX; }

trt_version trt_headers() { return {NV_TENSORRT_MAJOR, NV_TENSORRT_MINOR, NV_TENSORRT_PATCH, NV_TENSORRT_BUILD}; }

const char *trt_open(const char *library_path, const char *parser_path, trt_version *version) {
	return guarded([&] {
		void *library = loaded(dlopen(library_path, RTLD_LAZY | RTLD_LOCAL), "dlopen");
		void *parser = loaded(dlopen(parser_path, RTLD_LAZY | RTLD_LOCAL), "dlopen");
		*version = {SYMBOL(library, getInferLibMajorVersion)(), SYMBOL(library, getInferLibMinorVersion)(),
		            SYMBOL(library, getInferLibPatchVersion)(), SYMBOL(library, getInferLibBuildVersion)()};
		create_builder = SYMBOL(library, createInferBuilder_INTERNAL);
		create_runtime = SYMBOL(library, createInferRuntime_INTERNAL);
		create_parser = SYMBOL(parser, createNvOnnxParser_INTERNAL);
	});
}

trt_bytes trt_take_log(bool errors) {
	trt_bytes text{};
	guarded([&] {
		std::lock_guard lock(logger.mutex);
		std::string &lines = errors ? logger.errors : logger.warnings;
		text = copy(lines.data(), lines.size());
		lines.clear();
	});
	return text;
}

const char *trt_build(const void *model, size_t model_size, trt_options options, const void *timings, size_t timings_size,
                      const int32_t *cancelled, trt_bytes *plan, trt_bytes *learnt) {
	return guarded([&] {
		// Each of these must outlive those after it.
		Canceller canceller(cancelled);
		unique_ptr<ITimingCache> cache;
		auto builder = own(static_cast<IBuilder *>(create_builder(&logger, NV_TENSORRT_VERSION)), "createInferBuilder");
		auto network = own(builder->createNetworkV2(0), "createNetworkV2");
		auto parser = own(static_cast<nvonnxparser::IParser *>(create_parser(network.get(), &logger, NV_ONNX_PARSER_VERSION)), "createParser");
		auto config = own(builder->createBuilderConfig(), "createBuilderConfig");

		if (!parser->parse(model, model_size)) {
			for (int i = 0; i < parser->getNbErrors(); i++) logger.log(ILogger::Severity::kERROR, parser->getError(i)->desc());
			throw Failure{"parse"};
		}
		options.tf32 ? config->setFlag(BuilderFlag::kTF32) : config->clearFlag(BuilderFlag::kTF32);
		config->setMaxAuxStreams(0); // work on other streams would need scratch of its own
		config->setProgressMonitor(&canceller);
		config->setMemoryPoolLimit(MemoryPoolType::kWORKSPACE, options.workspace);
		cache = configure(*config, options, timings, timings_size);

		auto built = own(builder->buildSerializedNetwork(*network, *config), "buildSerializedNetwork");
		*plan = copy(built->data(), built->size());
		if (cache) {
			auto timed = own(cache->serialize(), "serializing the timing cache");
			*learnt = copy(timed->data(), timed->size());
		}
	});
}

const char *trt_load(const void *plan, size_t size, const void *kernels, size_t kernels_size, trt_engine **engine) {
	return guarded([&] {
		auto e = std::make_unique<trt_engine>();
		e->runtime = own(static_cast<IRuntime *>(create_runtime(&logger, NV_TENSORRT_VERSION)), "createInferRuntime");
		e->engine = own(e->runtime->deserializeCudaEngine(plan, size), "deserializeCudaEngine");
		restore_kernels(*e, kernels, kernels_size);
		*engine = e.release();
	});
}

const char *trt_kernels(const trt_engine *e, trt_bytes *kernels) {
	return guarded([&] { *kernels = serialize_kernels(*e); });
}

int64_t trt_scratch(const trt_engine *e) { return e->engine->getDeviceMemorySizeV2(); }

const char *trt_tensor(const trt_engine *e, int index) {
	return index < e->engine->getNbIOTensors() ? e->engine->getIOTensorName(index) : nullptr;
}

void trt_unload(trt_engine *e) { delete e; }

const char *trt_new_context(trt_engine *e, trt_context **context) {
	return guarded([&] {
		auto made = own(new_context(*e), "createExecutionContext");
		*context = new trt_context{e, std::move(made)};
	});
}

const char *trt_bind(trt_context *c, const uint64_t *addresses, uint64_t scratch) {
	return guarded([&] {
		c->context->setDeviceMemoryV2(reinterpret_cast<void *>(scratch), trt_scratch(c->of));
		for (int i = 0; const char *name = trt_tensor(c->of, i); i++) {
			need(c->context->setTensorAddress(name, reinterpret_cast<void *>(addresses[i])), "setTensorAddress");
		}
	});
}

const char *trt_enqueue(trt_context *c, void *stream) {
	return guarded([&] { need(c->context->enqueueV3(static_cast<cudaStream_t>(stream)), "enqueueV3"); });
}

void trt_free_context(trt_context *c) { delete c; }
