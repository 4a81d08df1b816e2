package tokenizer

import (
	"runtime"
	"testing"
)

const fuzzText = "A ﬁne e\u0301 car</s> ｶﾞ 東 <extra_id_0>\xff"

func FuzzTokenizerJSON(f *testing.F) {
	f.Add(read(f, "testdata/late-4/tokenizer.json"), read(f, "testdata/spiece-added/tokenizer_config.json"), fuzzText)
	f.Add([]byte(`{"added_tokens":[{"content":"car","normalized":true,"rstrip":true}],"model":{"unk_id":0,"vocab":[["<unk>",0],["A",-1]]},`+
		`"normalizer":{"type":"Precompiled","precompiled_charsmap":"CAAAAAAAAQBBAQAAYQA="}}`), []byte(`{"extra_special_tokens":{"a":"b"}}`), fuzzText)
	f.Fuzz(fuzzWith(parseTokenizerJSON))
}

func FuzzSentencePiece(f *testing.F) {
	f.Add(read(f, tiny+"/spiece.model"), []byte(`{"extra_ids":2}`), fuzzText)
	f.Add([]byte("\x0a\x05\x0a\x01A\x18\x03\x1a\x10\x12\x0e\x08\x00\x00\x00\x00\x00\x01\x00A\x01\x00\x00a\x00"), []byte(`{}`), fuzzText)
	f.Fuzz(fuzzWith(parseSentencePiece))
}

// fuzzWith checks that loading takes memory in proportion to the files' real size, and
// that whatever loads can encode.
func fuzzWith(parse func([]byte) (vocabulary, error)) func(*testing.T, []byte, []byte, string) {
	load := func(data, configData []byte) *Tokenizer {
		v, err := parse(data)
		if err != nil {
			return nil
		}
		c, err := parseConfig(configData)
		if err != nil {
			c = defaultConfig()
		}
		tok, _ := assemble(v, c)
		return tok
	}
	return func(t *testing.T, data, configData []byte, text string) {
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		tok := load(data, configData)
		runtime.ReadMemStats(&after)
		const perByte, perExtraID = 512, 1024
		if used := after.TotalAlloc - before.TotalAlloc; used > uint64(perByte*(len(data)+len(configData))+perExtraID*maxExtraIDs) {
			t.Fatalf("loading allocated %d bytes", used)
		}
		if tok == nil {
			return
		}
		ids := tok.Encode(text)
		for _, id := range ids {
			if id < 0 || id >= tok.Size() {
				t.Fatalf("id %d is outside a vocabulary of %d", id, tok.Size())
			}
		}
		tok.Decode(ids)
	}
}
