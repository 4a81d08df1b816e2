package action

import (
	"encoding/json"
	"errors"
	"path/filepath"
	"regexp"
	"strconv"
)

// policyDROID matches a path that ends in the name of such a checkpoint, or that lies in its folder in Hugging Face's cache.
var policyDROID = regexp.MustCompile(`(?i)policy[-_]droid[^/]*(/transformer|/snapshots/.*)?/?$`)

var errPolicyDROID = errors.New("is a Policy-DROID checkpoint, which takes the robot's state and gives 7 joint positions and the gripper; " +
	"cosmos lacks that layout, so use --model cosmos3-edge or cosmos3-nano, whose actions are changes of pose")

// CheckLayout refuses weights that were trained on other actions than a domain's, though their tensors have the same shapes.
// It goes by their name, and by the checkpoint.json that NVIDIA's export leaves in their folder. Its error follows their name.
// Reference: action_policy_server_robolab.py and convert_model_to_diffusers.py in cosmos-framework.
func CheckLayout(weights, domain string) error {
	target, _ := filepath.EvalSymlinks(weights)
	if policyDROID.MatchString(weights) || policyDROID.MatchString(target) {
		return errPolicyDROID
	}
	if _, err := strconv.Atoi(domain); err == nil || target == "" { // a user who numbers the domain has said what the weights are
		return nil
	}
	var exported struct {
		Policy struct {
			Domain  string `json:"domain_name"`
			Horizon int    `json:"action_chunk_size"`
		}
	}
	data, _ := readFile(filepath.Join(weights, "checkpoint.json"), maxStatsBytes)
	if json.Unmarshal(data, &exported) == nil && exported.Policy.Domain == "droid_lerobot" && exported.Policy.Horizon == 32 && domain == exported.Policy.Domain {
		return errPolicyDROID
	}
	return nil
}
