#!/usr/bin/env bash
# gpu-check.sh [CHECK...]: verify cosmos on this machine's GPU, and print one table.
#
# The checks are doctor, operators, conformance, families, demo, image, clip, sparse, int8, memory, edge, tensorrt, vulkan and profile; all by default.
# It runs what `make gpu-kit` built, and builds that if it is missing. image, clip, sparse, int8, memory, edge and profile need
# a Python with PyTorch and transformers, 30 GB of disk and, for diffusers' sake, a GPU of 40 GB.
#
#   KIT      the kit's folder (dist/gpu-kit)
#   FAMILIES a folder of the newer families' cases, for the conformance checker in the kit (dist/families)
#   LOGS     where each check's output goes (dist/gpu-check)
#   WEIGHTS  a folder that keeps the random checkpoints for another run
#   BUDGET   the seconds after which checks are stopped or left out (570)
set -uo pipefail

root=$(cd "$(dirname "$0")/.." && pwd)
backends=$root/internal/ml/backend # tests find their data from their package's folder
archive=$(realpath -m "${KIT:-$root/dist/gpu-kit}")/kit.tar.xz
families=$(realpath -m "${FAMILIES:-$root/dist/families}")
logs=$(realpath -m "${LOGS:-$root/dist/gpu-check}")
budget=${BUDGET:-570}
all="doctor operators conformance families demo image clip sparse int8 memory edge tensorrt vulkan profile"
wanted=" ${*:-$all} "
for name in "$@"; do
	[[ " $all " == *" $name "* ]] || { echo "gpu-check.sh: no check named $name; choose from $all" >&2; exit 2; }
done
[ -f "$archive" ] || make -C "$root" gpu-kit KIT="${archive%/*}" || exit
SECONDS=0

# Unless the user's Python has PyTorch, take the one that making the kit installed.
python3 -c 'import importlib.util as u; exit(not u.find_spec("torch"))' 2>/dev/null ||
	PATH=${TOOLS:-${COSMOS_CACHE_DIR:-$HOME/.cache/cosmos}/tools}/venv/bin:$PATH

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
kit=$scratch/kit
mkdir -p "$logs" "$kit" && python3 -m tarfile -e "$archive" "$kit" && : >"$scratch/rows" || exit
export PYTHONUNBUFFERED=1 HF_HUB_OFFLINE=1 COSMOS_CACHE_DIR=$scratch/cache
# The libraries that PyTorch uses, so that both sides of a comparison have the same.
wheels=$(python3 -c 'import nvidia; print(":".join(nvidia.__path__))' 2>/dev/null)
export COSMOS_CUDA_LIBS=${COSMOS_CUDA_LIBS:-$wheels}

wants() { [[ $wanted == *" $1 "* ]]; }
row() { printf '%s\t%s\t%s\n' "$@" | tee -a "$scratch/rows" >&2; }

# attempt LOG LIMIT COMMAND... runs a command for at most so many seconds, with its errors in LOG.log.
attempt() {
	local log=$logs/$1.log limit=$(($2 < budget - SECONDS ? $2 : budget - SECONDS)) status
	shift 2
	((limit > 0)) || { echo "no time was left for it" >>"$log"; return 1; }
	timeout -k 5 "$limit" "$@" 2>>"$log"
	status=$?
	((status != 124 && status != 137)) || echo "stopped after $limit s" >>"$log"
	return $status
}
last_line() { grep . "$1" | tail -n 1 | tr '\t' ' ' | cut -c -300; }

# check NAME LOG LIMIT COMMAND... makes a row of a command's status and its last line. Several may share a log.
check() {
	local name=$1 log=$2 limit=$3 verdict=passed
	shift 3
	local own=$scratch/$BASHPID.log
	: >"$own"
	logs=$scratch attempt "$BASHPID" "$limit" "$@" >>"$own" || verdict=FAILED
	{ echo "== $name"; cat "$own"; } >>"$logs/$log.log"
	row "$name" $verdict "$(last_line "$own")"
}

# bench PART LIMIT takes the rows that a part of the benchmark prints. Only its profile has a log to itself.
bench() {
	local log=checks
	[ "$1" != profile ] || log=profile
	echo "== $1, at $SECONDS s" >>"$logs/$log.log"
	attempt $log "$2" env PYTHONPATH="$scratch/site" python3 "$root/tools/bench_gpu.py" "$kit/cosmos" "${WEIGHTS:-$scratch/weights}" "$1" |
		tee -a "$scratch/rows" >&2 || row "$1" FAILED "$(last_line "$logs/$log.log")"
}

# bash -c "$sees_gpu" PATTERN COMMAND... also fails unless a line of the output matches: the doctor is content with a CPU.
# shellcheck disable=SC2016
sees_gpu='said=$("$@"); status=$?; echo "$said"; ((status == 0)) && { grep "$0" <<<"$said" || ! echo "cosmos sees no GPU"; }'

# edge_rows times Cosmos3-Edge's default clip beside diffusers.
edge_rows() {
	python3 -c 'import torch; exit(not torch.cuda.is_available())' || { row "Edge's clip" skipped "PyTorch sees no GPU"; return; }
	attempt checks 300 env PYTHONPATH="$scratch/site" python3 "$root/tools/bench_cosmos3.py" "$kit/cosmos" "${WEIGHTS:-$scratch/weights}/cosmos3" cuda |
		tee -a "$scratch/rows" >&2 || row "Edge's clip" FAILED "$(last_line "$logs/checks.log")"
}

# tensorrt_rows runs the demo model and the conformance cases through TensorRT, and builds, checks and times 2B's engines.
tensorrt_rows() {
	local found
	found=$("$kit/cosmos" doctor | grep '^TensorRT' | tr -s ' ')
	[[ $found =~ ^[A-Za-z-]+\ [0-9] && $found != *"does not support"* ]] || { row TensorRT skipped "${found:0:300}"; return; }
	check "TensorRT: demo model beside the CPU" tensorrt 120 bash -c "$sees_gpu" '^self-test *tensorrt:' "$kit/cosmos" doctor --self-test
	[ ! -d "$kit/conformance" ] || COSMOS_CUDA_DEBUG=unchecked check "TensorRT: conformance, bf16" tensorrt 240 \
		python3 "$kit/conformance/check.py" "$kit/conformance" "$kit/cosmos" --device tensorrt --precision bf16
	check "TensorRT: 2B's engines agree with CUDA" engines 400 "$kit/cosmos" build
	grep -E '^(dit.block|vae.decoder.(only|later)|t5.block.128) takes' "$logs/engines.log" | while read -r graph figures; do
		row "TensorRT: $graph" measured "$figures"
	done
}

# vulkan_rows runs the operator suite, the demo model and the cases through ggml, if cosmos finds it and it finds a GPU.
vulkan_rows() {
	local found
	found=$("$kit/cosmos" doctor | grep -E '^(ggml|vulkan:0) ' | tr -s ' ' | tail -n 1)
	[[ $found == vulkan:* ]] || { row Vulkan skipped "${found:0:300}"; return; }
	row "Vulkan: device" found "$found"
	COSMOS_GGML_BACKEND=vulkan check "Vulkan: operator suite" vulkan 240 env -C "$backends/ggml" "$kit/ggml.test" \
		-test.run 'Operators|Quantized|FP16|LongSum|Tiles|Update|Released|RealBlock'
	check "Vulkan: demo model beside the CPU" vulkan 120 bash -c "$sees_gpu" '^self-test *vulkan:' "$kit/cosmos" doctor --self-test
	[ -d "$kit/conformance" ] || return
	vulkan_cases "$kit/conformance" core formats
	[ ! -d "$families" ] || vulkan_cases "$families" predict2.5 anima cosmos3 control sparse
}

# vulkan_cases FOLDER GROUP... runs them unchecked, so that they judge the fastest kernels.
vulkan_cases() {
	local folder=$1 group
	for group in "${@:2}"; do
		COSMOS_CUDA_DEBUG=unchecked check "Vulkan: $group, bf16" vulkan 240 python3 "$kit/conformance/check.py" \
			"$folder" "$kit/cosmos" --device vulkan --precision bf16 --group "$group"
	done
}

rm -f "$logs"/{checks,operators,profile,tensorrt,vulkan,engines}.log
! wants doctor || check "doctor" checks 60 bash -c "$sees_gpu" '^cuda:' "$kit/cosmos" doctor

# What is not timed runs side by side. The reference cases run unchecked, so that they judge the fastest kernels.
! wants operators || check "operator suite" operators 240 env -C "$backends/cuda" "$kit/cuda.test" -test.run OnAnyGPU &
! wants demo || check "demo model beside the CPU" checks 180 bash -c "$sees_gpu" '^self-test *cuda:' "$kit/cosmos" doctor --self-test &
if wants conformance && [ -d "$kit/conformance" ]; then
	for precision in fp32 bf16; do
		for group in core formats; do
			COSMOS_CUDA_DEBUG=unchecked check "conformance: $group, $precision" checks 240 python3 "$kit/conformance/check.py" \
				"$kit/conformance" "$kit/cosmos" --device cuda --precision $precision --group $group &
		done
	done
elif wants conformance; then
	row conformance skipped "the kit was made without CONFORMANCE"
fi
if wants families && [ -d "$kit/conformance" ] && [ -d "$families" ]; then
	for precision in fp32 bf16; do
		for group in predict2.5 anima cosmos3 control sparse; do
			COSMOS_CUDA_DEBUG=unchecked check "families: $group, $precision" checks 240 python3 "$kit/conformance/check.py" \
				"$families" "$kit/cosmos" --device cuda --precision $precision --group $group
		done &
	done
elif wants families; then
	row families skipped "it needs the folder FAMILIES, and a kit made with CONFORMANCE"
fi
for wheel in "$kit"/wheels/*.whl; do python3 -m zipfile -e "$wheel" "$scratch/site"; done
if wants image || wants clip || wants sparse || wants int8 || wants memory || wants profile; then
	bench weights 240
fi
wait

for part in image clip sparse int8 memory; do
	! wants $part || bench $part 240
done
! wants edge || edge_rows
! wants tensorrt || tensorrt_rows
! wants vulkan || vulkan_rows
! wants profile || bench profile 240

{
	echo
	"$kit/cosmos" doctor | sed -n 's/^    //p' | grep -v '^ff'
	printf '\n| Check | Result | Details |\n|---|---|---|\n'
	sed 's/|/\\|/g; s/\t/ | /g; s/.*/| & |/' "$scratch/rows"
	printf '\nIn %d s. The logs are in %s.\n' "$SECONDS" "$logs"
} | tee "$logs/table.md"
! grep -q $'\tFAILED\t' "$scratch/rows"
