#!/usr/bin/env bash
# Steps a policy against a world model: the policy sees the last frame, and the server draws what its actions cause.
#
#   cosmos serve --model cosmos3-edge &
#   examples/closed-loop.sh http://127.0.0.1:8000/v1 start.png rollout ./my-policy
#
# The policy is any command that takes a picture's path, and prints HORIZON actions as a JSON list of rows in the
# model's units (see docs/control.md). Each step leaves its actions, its clip and its last frame in the folder.
set -euo pipefail

url=$1 frame=$2 folder=$3
shift 3
mkdir -p "$folder"

for ((step = 0; step < ${STEPS:-10}; step++)); do
	"$@" "$frame" >"$folder/$step.json"

	# APNG is lossless, so the next step starts from the very pixels that this one ends with.
	curl --fail-with-body --silent --show-error "$url/videos/sync" --output "$folder/$step.apng" \
		--header "Authorization: Bearer ${COSMOS_API_KEY:-}" \
		--form-string "prompt=${PROMPT:-The robot does its task.}" \
		--form-string "seed=$step" \
		--form-string "fps=${FPS:-15}" \
		--form-string output_format=apng \
		--form-string "extra_params={\"action_mode\": \"forward_dynamics\", \"domain_name\": \"${DOMAIN:-droid_lerobot}\",
			\"action_chunk_size\": ${HORIZON:-16}, \"action\": $(<"$folder/$step.json")}" \
		--form "input_reference=@-;filename=frame.png" <"$frame" || { cat "$folder/$step.apng" >&2 && exit 1; }

	cosmos frames "$folder/$step.apng" --indices "${HORIZON:-16}" -o "$folder/$step"
	frame=$folder/$step/000000.png
done
