package checkpoint_test

import (
	"cosmos/internal/model"
	"cosmos/internal/model/checkpoint"
	"cosmos/internal/model/family/anima"
	"cosmos/internal/model/family/cosmos3"
	"cosmos/internal/model/family/predict2"
	"cosmos/internal/model/family/predict25"
)

func init() {
	checkpoint.Known = model.Formats
	checkpoint.Predict2, checkpoint.T5 = predict2.Transformer, predict2.T5
	checkpoint.Predict25, checkpoint.Qwen25VL = predict25.Transformer, predict25.Qwen25VL
	checkpoint.Anima, checkpoint.AnimaAdapter, checkpoint.Qwen3 = anima.Transformer, anima.Adapter, anima.Qwen3
	checkpoint.Cosmos3, checkpoint.Wan22 = cosmos3.Transformer, cosmos3.Wan22
}
