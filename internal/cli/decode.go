package cli

import (
	"errors"

	"github.com/spf13/cobra"

	"cosmos/internal/job"
	"cosmos/internal/settings"
	"cosmos/internal/sys/usage"
	"cosmos/internal/video/output"
)

func newDecodeCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "decode LATENTS",
		Short:   "Turn saved latents into an image or a clip",
		Example: "  cosmos decode turn-latents.safetensors -o turn.mp4",
		Args:    arguments(cobra.ExactArgs(1)),
	}
	flags := addSettingFlags(cmd, settings.Video2World,
		"model", "vae", "output", "output-dir", "contact-sheet", "json", "quiet", "precision", "device", "threads", "cache-dir", "hf-token")
	guards := addGuardFlags(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		layer, err := flags.layer(cmd)
		if err != nil {
			return err
		}
		return decode(cmd, args[0], layer, guards)
	}
	return cmd
}

func decode(cmd *cobra.Command, path string, flags settings.Layer, guards *guardFlags) error {
	_, file, err := readRecord(path)
	if errors.Is(err, output.ErrNoSettings) {
		return usage.Errorf("%s holds no latents of cosmos; give a file from --save-latents", path)
	} else if err != nil {
		return err
	}
	layers := []settings.Layer{file.FindBeside(path).Layer, flags}
	s, err := settings.Request{Task: file.Task, Layers: layers, Identify: identifier(cmd), Decoding: true}.Resolve()
	if err != nil {
		return err
	}
	env, err := newJobEnvironment(cmd, s, guards)
	if err != nil {
		return err
	}
	if err := job.Check(s, job.File{Key: "save-latents", Path: path}); err != nil {
		return err
	}
	if !s.Origin("model").Recorded || s.VAE != "" && !s.Origin("vae").Recorded { // the flags may have named other weights
		file.Provenance.Weights, file.Provenance.ModelHash, file.Provenance.Commit = "", "", ""
	}
	engine := job.New(env)
	defer engine.Close()
	j := job.First(s)
	result, err := engine.Decode(cmd.Context(), path, j, file.Provenance)
	if err != nil {
		return err
	}
	return printResult(cmd, j, env, result)
}
