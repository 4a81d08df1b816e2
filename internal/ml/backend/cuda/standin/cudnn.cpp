// cuDNN's backend API, for a graph of one convolution or one attention.

#include <cudnn_graph.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <map>
#include <sstream>
#include <optional>

#include "standin.h"

struct cudnnContext {
	CUcontext card;
	cudaStream_t stream;
};

namespace {

constexpr cudnnStatus_t ok = CUDNN_STATUS_SUCCESS, invalid = CUDNN_STATUS_BAD_PARAM;

using Name = cudnnBackendAttributeName_t;

// TENSOR_CORES rounds float32 to TF32, and REFUSING refuses at the last moment.
enum Engine { TENSOR_CORES, REFUSING, PLAIN, LARGE };
constexpr int64_t workspace_bytes = 4000;

struct Descriptor {
	cudnnBackendDescriptorType_t kind;
	bool finalized = false;
	std::map<Name, std::string> attributes;
	const Descriptor *operation = nullptr; // of what is made from a graph
	Engine engine = PLAIN;

	template <class T> std::vector<T> list(Name name) const {
		auto found = attributes.find(name);
		if (found == attributes.end()) return {};
		return {(const T *)found->second.data(), (const T *)(found->second.data() + found->second.size())};
	}
	template <class T> T one(Name name) const { return attributes.count(name) ? list<T>(name)[0] : T(); }
	const Descriptor &to(Name name) const { return *one<Descriptor *>(name); }
};

// A Rule gives an attribute's descriptor and type, from cuDNN's manual.
struct Rule {
	cudnnBackendDescriptorType_t kind;
	cudnnBackendAttributeType_t type;
	bool optional = false;
};

#define RULE(kind, name, ...) {CUDNN_ATTR_##kind##_##name, {CUDNN_BACKEND_##kind##_DESCRIPTOR, CUDNN_TYPE_##__VA_ARGS__}}
const std::map<Name, Rule> rules = {
	RULE(TENSOR, DATA_TYPE, DATA_TYPE), RULE(TENSOR, DIMENSIONS, INT64), RULE(TENSOR, STRIDES, INT64),
	RULE(TENSOR, UNIQUE_ID, INT64), RULE(TENSOR, BYTE_ALIGNMENT, INT64), RULE(TENSOR, IS_BY_VALUE, BOOLEAN, true),
	RULE(CONVOLUTION, COMP_TYPE, DATA_TYPE), RULE(CONVOLUTION, CONV_MODE, CONVOLUTION_MODE), RULE(CONVOLUTION, SPATIAL_DIMS, INT64),
	RULE(CONVOLUTION, PRE_PADDINGS, INT64), RULE(CONVOLUTION, POST_PADDINGS, INT64),
	RULE(CONVOLUTION, DILATIONS, INT64), RULE(CONVOLUTION, FILTER_STRIDES, INT64),
	RULE(OPERATION_CONVOLUTION_FORWARD, X, BACKEND_DESCRIPTOR), RULE(OPERATION_CONVOLUTION_FORWARD, W, BACKEND_DESCRIPTOR),
	RULE(OPERATION_CONVOLUTION_FORWARD, Y, BACKEND_DESCRIPTOR), RULE(OPERATION_CONVOLUTION_FORWARD, CONV_DESC, BACKEND_DESCRIPTOR),
	RULE(OPERATION_CONVOLUTION_FORWARD, ALPHA, FLOAT), RULE(OPERATION_CONVOLUTION_FORWARD, BETA, FLOAT),
	RULE(OPERATION_SDPA_FWD, QDESC, BACKEND_DESCRIPTOR), RULE(OPERATION_SDPA_FWD, KDESC, BACKEND_DESCRIPTOR),
	RULE(OPERATION_SDPA_FWD, VDESC, BACKEND_DESCRIPTOR), RULE(OPERATION_SDPA_FWD, ODESC, BACKEND_DESCRIPTOR),
	RULE(OPERATION_SDPA_FWD, SCALEDESC, BACKEND_DESCRIPTOR),
	RULE(OPERATION_SDPA_FWD, SEQ_LEN_QDESC, BACKEND_DESCRIPTOR, true), RULE(OPERATION_SDPA_FWD, SEQ_LEN_KVDESC, BACKEND_DESCRIPTOR, true),
	RULE(OPERATION_SDPA_FWD, PAGE_TABLE_KDESC, BACKEND_DESCRIPTOR, true), RULE(OPERATION_SDPA_FWD, PAGE_TABLE_VDESC, BACKEND_DESCRIPTOR, true),
	RULE(OPERATIONGRAPH, HANDLE, HANDLE), RULE(OPERATIONGRAPH, OPS, BACKEND_DESCRIPTOR),
	RULE(ENGINEHEUR, OPERATION_GRAPH, BACKEND_DESCRIPTOR), RULE(ENGINEHEUR, MODE, HEUR_MODE),
	RULE(EXECUTION_PLAN, HANDLE, HANDLE), RULE(EXECUTION_PLAN, ENGINE_CONFIG, BACKEND_DESCRIPTOR, true),
	RULE(EXECUTION_PLAN, JSON_REPRESENTATION, CHAR, true),
	RULE(VARIANT_PACK, UNIQUE_IDS, INT64), RULE(VARIANT_PACK, DATA_POINTERS, VOID_PTR), RULE(VARIANT_PACK, WORKSPACE, VOID_PTR),
};

size_t size_of(cudnnBackendAttributeType_t type) {
	bool wide = type == CUDNN_TYPE_INT64 || type == CUDNN_TYPE_HANDLE || type == CUDNN_TYPE_VOID_PTR || type == CUDNN_TYPE_BACKEND_DESCRIPTOR;
	return wide ? 8 : type == CUDNN_TYPE_BOOLEAN || type == CUDNN_TYPE_CHAR ? 1 : 4;
}

// A plan's text is that of its operation, whose attributes are bytes or descriptors in their turn.
void write(std::ostream &text, const Descriptor &d) {
	text << d.kind << ' ' << d.attributes.size() << ' ';
	for (auto &[name, bytes] : d.attributes) {
		text << name << ' ';
		if (rules.at(name).type == CUDNN_TYPE_BACKEND_DESCRIPTOR) write(text, d.to(name));
		else text << bytes.size() << ' ' << bytes;
	}
}

Descriptor *read(std::istream &text) {
	int kind, count, name, size;
	text >> kind >> count;
	auto *d = new Descriptor{cudnnBackendDescriptorType_t(kind), true};
	while (count-- && text >> name) {
		std::string &bytes = d->attributes[Name(name)];
		if (rules.at(Name(name)).type == CUDNN_TYPE_BACKEND_DESCRIPTOR) {
			Descriptor *part = read(text);
			bytes.assign((char *)&part, sizeof part);
		} else {
			text >> size, bytes.resize(size), text.ignore().read(bytes.data(), size);
		}
	}
	return d;
}

bool is_attention(const Descriptor &op) { return op.kind == CUDNN_BACKEND_OPERATION_SDPA_FWD_DESCRIPTOR; }

int64_t results_of(const Descriptor &op) {
	Name result = is_attention(op) ? CUDNN_ATTR_OPERATION_SDPA_FWD_ODESC : CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_Y;
	int64_t results = 1;
	for (int64_t extent : op.to(result).list<int64_t>(CUDNN_ATTR_TENSOR_DIMENSIONS)) results *= extent;
	return results;
}

std::string fault_in(const Descriptor &op) { return planted(is_attention(op) ? "attention" : "convolution", results_of(op)); }

// offered returns the heuristics' list. An engine appears once for each of its settings.
std::vector<Engine> offered(const Descriptor &op) {
	if (fault_in(op) == "unplanned") return {};
	if (fault_in(op) == "engine" || results_of(op) > 1 << 16) return {LARGE, LARGE, TENSOR_CORES, REFUSING, PLAIN};
	return {TENSOR_CORES, REFUSING, PLAIN};
}

using Five = std::array<int64_t, 5>;

// widened gives the values of a picture's axes one for time too.
std::vector<int64_t> widened(std::vector<int64_t> values, size_t axes, int64_t time) {
	if (values.size() < axes) values.insert(values.end() - 2, time);
	return values;
}

// A Tensor is [n, c, d, h, w], with its address from a variant pack.
struct Tensor : Elements {
	std::vector<int64_t> extents, strides;
	bool sound;

	Tensor(const Descriptor &t, const Descriptor &pack)
		: Elements{nullptr, t.one<cudnnDataType_t>(CUDNN_ATTR_TENSOR_DATA_TYPE) == CUDNN_DATA_BFLOAT16},
		  extents(widened(t.list<int64_t>(CUDNN_ATTR_TENSOR_DIMENSIONS), 5, 1)), strides(widened(t.list<int64_t>(CUDNN_ATTR_TENSOR_STRIDES), 5, 0)) {
		std::vector<int64_t> ids = pack.list<int64_t>(CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS);
		size_t i = std::find(ids.begin(), ids.end(), t.one<int64_t>(CUDNN_ATTR_TENSOR_UNIQUE_ID)) - ids.begin();
		if (i < ids.size()) data = pack.list<void *>(CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS).at(i);
		int64_t bytes = (at({extents[0] - 1, extents[1] - 1, extents[2] - 1, extents[3] - 1, extents[4] - 1}) + 1) * size();
		if (t.one<char>(CUDNN_ATTR_TENSOR_IS_BY_VALUE)) sound = data && !on_device(data, bytes);
		else sound = on_device(data, bytes) && uintptr_t(data) % t.one<int64_t>(CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT) == 0;
	}

	double count() const { return double(extents[0]) * extents[1] * extents[2] * extents[3] * extents[4]; }
	int64_t at(Five i) const { return i[0] * strides[0] + i[1] * strides[1] + i[2] * strides[2] + i[3] * strides[3] + i[4] * strides[4]; }

	// each visits the indices with the given axis at 0, in row-major order.
	template <class F> void each(int but, F visit) const {
		Five n = {extents[0], extents[1], extents[2], extents[3], extents[4]}, i;
		n[but] = 1;
		for (i[0] = 0; i[0] < n[0]; i[0]++) for (i[1] = 0; i[1] < n[1]; i[1]++) for (i[2] = 0; i[2] < n[2]; i[2]++)
			for (i[3] = 0; i[3] < n[3]; i[3]++) for (i[4] = 0; i[4] < n[4]; i[4]++) visit(i);
	}

	// gather returns the elements with one axis moved to the end.
	std::vector<float> gather(int axis, unsigned kept_bits = ~0u) const {
		std::vector<float> values;
		each(axis, [&](Five i) {
			for (; i[axis] < extents[axis]; i[axis]++) {
				float x = get(at(i));
				unsigned bits;
				memcpy(&bits, &x, 4);
				values.push_back(__uint_as_float(bits & kept_bits));
			}
		});
		return values;
	}
};

// spoil queues the planted fault, if there is one, after the work on a dense result.
void spoil(const Descriptor &op, Engine engine, Elements result, cudaStream_t stream) {
	std::string fault = fault_in(op);
	enqueue_fault(stream, fault);
	if (fault != "wrong" && (fault != "engine" || engine != LARGE)) return;
	enqueue(stream, [=, n = results_of(op)] {
		for (int64_t i = 0; i < n; i++) result.set(i, spoiled(result.get(i), i, n));
	});
}

cudnnStatus_t convolve(const Descriptor &op, Engine engine, const Descriptor &pack, cudaStream_t stream) {
	Tensor x(op.to(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_X), pack), w(op.to(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_W), pack),
		y(op.to(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_Y), pack);
	const Descriptor &conv = op.to(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_CONV_DESC);
	auto axes = [&](Name name, int64_t time) { return widened(conv.list<int64_t>(name), 3, time); };
	auto before = axes(CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS, 0), after = axes(CUDNN_ATTR_CONVOLUTION_POST_PADDINGS, 0),
		 stride = axes(CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES, 1), dilation = axes(CUDNN_ATTR_CONVOLUTION_DILATIONS, 1);
	REQUIRE(x.sound && w.sound && y.sound && x.bf16 == w.bf16 && x.bf16 == y.bf16, invalid);
	REQUIRE(x.extents[0] == y.extents[0] && x.extents[1] == w.extents[1] && y.extents[1] == w.extents[0], invalid);
	REQUIRE(op.one<float>(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_ALPHA) == 1 && op.one<float>(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_BETA) == 0, invalid);
	REQUIRE(conv.one<cudnnDataType_t>(CUDNN_ATTR_CONVOLUTION_COMP_TYPE) == CUDNN_DATA_FLOAT, invalid);
	for (int a = 0; a < 3; a++) {
		REQUIRE(dilation[a] == 1 && y.extents[2 + a] == (before[a] + x.extents[2 + a] + after[a] - w.extents[2 + a]) / stride[a] + 1, invalid);
	}
	bool flipped = conv.one<cudnnConvolutionMode_t>(CUDNN_ATTR_CONVOLUTION_CONV_MODE) == CUDNN_CONVOLUTION || setting("STANDIN_WRONG", 0);
	unsigned kept_bits = engine == TENSOR_CORES ? ~0u << 13 : ~0u;
	charge(stream, (x.count() + w.count() + y.count()) * x.size(), 2 * y.count() * w.count() / w.extents[0] / (x.bf16 ? h100::bf16 : h100::fp32));
	enqueue(stream, [=] {
		std::vector<float> pixels = x.gather(1, kept_bits), filters = w.gather(0, kept_bits), sums; // filters are [in, taps, out]
		int64_t in = w.extents[1], out = w.extents[0], taps = w.extents[2] * w.extents[3] * w.extents[4];
		y.each(1, [&](Five i) {
			sums.assign(out, 0);
			for (int64_t tap = 0; tap < taps; tap++) {
				int64_t k[3] = {tap / w.extents[4] / w.extents[3], tap / w.extents[4] % w.extents[3], tap % w.extents[4]}, pixel = i[0];
				bool inside = true;
				for (int a = 0; a < 3; a++) {
					int64_t from = i[2 + a] * stride[a] + k[a] - before[a];
					inside &= 0 <= from && from < x.extents[2 + a], pixel = pixel * x.extents[2 + a] + from;
				}
				for (int64_t c = 0; inside && c < in; c++) {
					const float value = pixels[pixel * in + c], *filter = &filters[(c * taps + (flipped ? taps - 1 - tap : tap)) * out];
					for (int64_t o = 0; o < out; o++) sums[o] += value * filter[o];
				}
			}
			for (; i[1] < out; i[1]++) y.set(y.at(i), sums[i[1]]);
		});
	});
	return spoil(op, engine, y, stream), ok;
}

// Integers is an optional tensor of int32 [batch, 1, 1, n, 1].
struct Integers : std::optional<Tensor> {
	bool sound = true;

	Integers(const Descriptor &op, Name name, const Descriptor &pack, int64_t batch) {
		if (!op.attributes.count(name)) return;
		const Tensor &t = emplace(op.to(name), pack);
		sound = t.sound && op.to(name).one<cudnnDataType_t>(CUDNN_ATTR_TENSOR_DATA_TYPE) == CUDNN_DATA_INT32 &&
		        t.extents == std::vector<int64_t>{batch, 1, 1, t.extents[3], 1};
	}

	int64_t get(int64_t item, int64_t i, int64_t absent) const { return has_value() ? ((int32_t *)value().data)[value().at({item, 0, 0, i, 0})] : absent; }
};

// Here a tensor is [batch, heads, 1, tokens, dim]. Keys and values without a table are one page for each item of the batch.
cudnnStatus_t attend(const Descriptor &op, Engine engine, const Descriptor &pack, cudaStream_t stream) {
	Tensor q(op.to(CUDNN_ATTR_OPERATION_SDPA_FWD_QDESC), pack), k(op.to(CUDNN_ATTR_OPERATION_SDPA_FWD_KDESC), pack),
		v(op.to(CUDNN_ATTR_OPERATION_SDPA_FWD_VDESC), pack), o(op.to(CUDNN_ATTR_OPERATION_SDPA_FWD_ODESC), pack),
		factor(op.to(CUDNN_ATTR_OPERATION_SDPA_FWD_SCALEDESC), pack);
	int64_t batch = q.extents[0], heads = q.extents[1], queries = q.extents[3], dim = q.extents[4], groups = k.extents[1], page = k.extents[3];
	Integers q_lengths(op, CUDNN_ATTR_OPERATION_SDPA_FWD_SEQ_LEN_QDESC, pack, batch), k_lengths(op, CUDNN_ATTR_OPERATION_SDPA_FWD_SEQ_LEN_KVDESC, pack, batch),
		k_table(op, CUDNN_ATTR_OPERATION_SDPA_FWD_PAGE_TABLE_KDESC, pack, batch), v_table(op, CUDNN_ATTR_OPERATION_SDPA_FWD_PAGE_TABLE_VDESC, pack, batch);
	for (const Tensor &t : {q, k, v, o}) REQUIRE(t.sound && t.bf16 && t.strides[4] == 1 && t.extents[4] % 8 == 0, invalid);
	REQUIRE(q.extents == o.extents && k.extents == v.extents && heads % groups == 0 && dim == k.extents[4], invalid);
	REQUIRE(factor.sound && !factor.bf16 && q_lengths.sound && k_lengths.sound && k_table.sound && v_table.sound, invalid);
	REQUIRE(!q_lengths == !k_lengths && !k_table == !v_table && (k_table ? k_lengths && (page & (page - 1)) == 0 : k.extents[0] == batch), invalid);
	double all_keys = page * (k_table ? k_table->extents[3] : 1); // the padding too, since only the card knows the lengths
	charge(stream, 4 * (q.count() + k.count()), 4 * q.count() * all_keys / h100::bf16);
	enqueue(stream, [=, scale = factor.get(0)] {
		std::vector<float> Q = q.gather(4), K = k.gather(4), V = v.gather(4), weights, sums;
		o.each(4, [&](Five i) {
			if (i[3] >= q_lengths.get(i[0], 0, queries)) return;
			auto row = [&](const Integers &table, int64_t key) {
				return ((table.get(i[0], key / page, i[0]) * groups + i[1] / (heads / groups)) * page + key % page) * dim;
			};
			int64_t keys = k_lengths.get(i[0], 0, page);
			weights.resize(keys), sums.assign(dim, 0);
			for (int64_t j = 0; j < keys; j++) weights[j] = scale * dot(&Q[((i[0] * heads + i[1]) * queries + i[3]) * dim], &K.at(row(k_table, j)), dim);
			float top = *std::max_element(weights.begin(), weights.end()), total = 0;
			for (int64_t j = 0; j < keys; j++) {
				const float weight = expf(weights[j] - top), *value = &V.at(row(v_table, j));
				const float rounded = __uint_as_float(unsigned(round_to_bf16(weight)) << 16); // as tensor cores take it
				total += weight;
				for (int64_t c = 0; c < dim; c++) sums[c] += rounded * value[c];
			}
			for (; i[4] < dim; i[4]++) o.set(o.at(i), sums[i[4]] / total);
		});
	});
	return spoil(op, engine, o, stream), ok;
}

} // namespace

size_t cudnnGetVersion() { return CUDNN_VERSION; }
size_t cudnnGetCudartVersion() { return CUDA_VERSION; }
const char *cudnnGetErrorString(cudnnStatus_t status) { return status == invalid ? "CUDNN_STATUS_BAD_PARAM" : "CUDNN_STATUS_NOT_SUPPORTED"; }
void cudnnGetLastErrorString(char *message, size_t) { *message = 0; }

cudnnStatus_t cudnnCreate(cudnnHandle_t *handle) {
	ENTER(invalid);
	return *handle = new cudnnContext{context()}, ok;
}

cudnnStatus_t cudnnDestroy(cudnnHandle_t handle) { return delete handle, ok; }
cudnnStatus_t cudnnSetStream(cudnnHandle_t handle, cudaStream_t stream) { return handle->stream = stream, ok; }

cudnnStatus_t cudnnBackendCreateDescriptor(cudnnBackendDescriptorType_t kind, cudnnBackendDescriptor_t *d) { return *d = new Descriptor{kind}, ok; }
cudnnStatus_t cudnnBackendDestroyDescriptor(cudnnBackendDescriptor_t d) { return delete (Descriptor *)d, ok; }

cudnnStatus_t cudnnBackendSetAttribute(cudnnBackendDescriptor_t descriptor, Name name, cudnnBackendAttributeType_t type, int64_t count, const void *values) {
	Descriptor &d = *(Descriptor *)descriptor;
	REQUIRE(!d.finalized && count > 0 && rules.count(name) && rules.at(name).kind == d.kind && rules.at(name).type == type, invalid);
	REQUIRE(type != CUDNN_TYPE_BACKEND_DESCRIPTOR || (count == 1 && (*(Descriptor **)values)->finalized), invalid);
	return d.attributes[name].assign((const char *)values, count * size_of(type)), ok;
}

cudnnStatus_t cudnnBackendFinalize(cudnnBackendDescriptor_t descriptor) {
	ENTER(invalid);
	Descriptor &d = *(Descriptor *)descriptor;
	for (auto &[name, rule] : rules) REQUIRE(rule.kind != d.kind || rule.optional || d.attributes.count(name), invalid);
	if (d.kind == CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR) {
		d.operation = &d.to(CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH).to(CUDNN_ATTR_OPERATIONGRAPH_OPS);
	}
	if (d.attributes.count(CUDNN_ATTR_EXECUTION_PLAN_JSON_REPRESENTATION)) {
		if (fails("restore")) return CUDNN_STATUS_NOT_SUPPORTED;
		std::istringstream text(d.attributes[CUDNN_ATTR_EXECUTION_PLAN_JSON_REPRESENTATION]);
		int engine;
		text >> engine;
		d.operation = read(text), d.engine = Engine(engine);
		if (offered(*d.operation).empty()) return CUDNN_STATUS_NOT_SUPPORTED;
	} else if (d.kind == CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR) {
		REQUIRE(d.attributes.count(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG), invalid);
		const Descriptor &config = d.to(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG);
		if (config.engine == REFUSING) return CUDNN_STATUS_NOT_SUPPORTED;
		d.operation = config.operation, d.engine = config.engine;
	}
	return d.finalized = true, ok;
}

cudnnStatus_t cudnnBackendGetAttribute(cudnnBackendDescriptor_t const descriptor, Name name, cudnnBackendAttributeType_t type, int64_t room,
                                       int64_t *count, void *values) {
	const Descriptor &d = *(Descriptor *)descriptor;
	auto fill = [&](int i, cudnnBackendDescriptorType_t kind, Engine engine) {
		Descriptor &result = *((Descriptor **)values)[i];
		result.finalized = true, result.operation = d.operation, result.engine = engine;
		return type == CUDNN_TYPE_BACKEND_DESCRIPTOR && result.kind == kind;
	};
	REQUIRE(d.finalized, invalid);
	*count = 1;
	switch (name) {
	case CUDNN_ATTR_ENGINEHEUR_RESULTS: {
		std::vector<Engine> engines = offered(*d.operation);
		*count = is_attention(*d.operation) && fails("attention") ? 0 : engines.size();
		for (int i = 0; i < std::min(room, *count); i++) REQUIRE(fill(i, CUDNN_BACKEND_ENGINECFG_DESCRIPTOR, engines[i]), invalid);
		return ok;
	}
	case CUDNN_ATTR_ENGINE_GLOBAL_INDEX:
		REQUIRE(room == 1 && type == CUDNN_TYPE_INT64, invalid);
		return *(int64_t *)values = d.engine, ok;
	case CUDNN_ATTR_ENGINECFG_ENGINE:
		REQUIRE(room == 1 && fill(0, CUDNN_BACKEND_ENGINE_DESCRIPTOR, d.engine), invalid);
		return ok;
	case CUDNN_ATTR_ENGINE_NUMERICAL_NOTE:
		REQUIRE(room > 0 && type == CUDNN_TYPE_NUMERICAL_NOTE, invalid);
		*(cudnnBackendNumericalNote_t *)values = d.engine == TENSOR_CORES ? CUDNN_NUMERICAL_NOTE_TENSOR_CORE : CUDNN_NUMERICAL_NOTE_STRICT_NAN_PROP;
		return ok;
	case CUDNN_ATTR_EXECUTION_PLAN_JSON_REPRESENTATION: {
		std::ostringstream text;
		write(text << d.engine << ' ', *d.operation);
		*count = text.str().size();
		REQUIRE(type == CUDNN_TYPE_CHAR && (room == 0 || room >= *count), invalid);
		return text.str().copy((char *)values, room), ok;
	}
	default:
		REQUIRE(name == CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE && room == 1 && type == CUDNN_TYPE_INT64, invalid);
		return *(int64_t *)values = workspace_bytes, ok;
	}
}

cudnnStatus_t cudnnBackendExecute(cudnnHandle_t handle, cudnnBackendDescriptor_t execution_plan, cudnnBackendDescriptor_t variant_pack) {
	ENTER(invalid);
	const Descriptor &plan = *(Descriptor *)execution_plan, &pack = *(Descriptor *)variant_pack;
	void *workspace = pack.one<void *>(CUDNN_ATTR_VARIANT_PACK_WORKSPACE);
	REQUIRE(plan.finalized && pack.finalized && handle->card == context() && is_stream(handle->stream) && on_device(workspace, workspace_bytes), invalid);
	enqueue(handle->stream, [=] { memset(workspace, 0xff, workspace_bytes); });
	if (is_attention(*plan.operation)) return attend(*plan.operation, plan.engine, pack, handle->stream);
	return convolve(*plan.operation, plan.engine, pack, handle->stream);
}
