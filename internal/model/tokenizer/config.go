package tokenizer

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
)

// A config is the part of tokenizer_config.json that changes ids.
type config struct {
	EOS          addedToken         `json:"eos_token"`
	Unknown      addedToken         `json:"unk_token"`
	Pad          addedToken         `json:"pad_token"`
	ExtraIDs     *int               `json:"extra_ids"`
	Added        map[int]addedToken `json:"added_tokens_decoder"`
	Special4     tokenList          `json:"additional_special_tokens"` // the name in transformers 4
	Special5     tokenList          `json:"extra_special_tokens"`      // and in 5
	SplitSpecial bool               `json:"split_special_tokens"`
}

func defaultConfig() config {
	return config{EOS: addedToken{Content: "</s>"}, Unknown: addedToken{Content: "<unk>"}, Pad: addedToken{Content: "<pad>"}}
}

func parseConfig(data []byte) (config, error) {
	c := defaultConfig()
	switch err := json.Unmarshal(data, &c); {
	case err != nil:
		return c, explainJSON(err, data)
	case c.ExtraIDs != nil && (*c.ExtraIDs < 0 || *c.ExtraIDs > maxExtraIDs):
		return c, fmt.Errorf("has %d extra_ids; set it between 0 and %d (T5 has 100)", *c.ExtraIDs, maxExtraIDs)
	case c.EOS.Content == "":
		return c, errors.New("has an empty eos_token; T5's is </s>")
	case c.SplitSpecial:
		return c, errors.New("sets split_special_tokens, which is not supported; remove it")
	}
	return c, nil
}

// addedTokens returns the config's tokens in the order in which they get ids. Those of
// the vocabulary's own file count only if the config has no such table.
func (c config) addedTokens(own []addedToken) []addedToken {
	if c.Added != nil {
		own = nil
		for _, id := range slices.Sorted(maps.Keys(c.Added)) {
			own = append(own, c.Added[id])
		}
	}
	return slices.Concat(own, []addedToken{c.EOS, c.Unknown, c.Pad}, c.Special4, c.Special5)
}

// extraIDs returns <extra_id_0> and onward. If the config gives no number, a bare
// vocabulary gets T5's 100, and tokenizer.json keeps just those that it lists.
func (c config) extraIDs(bare bool) []addedToken {
	n := 0
	if c.ExtraIDs != nil {
		n = *c.ExtraIDs
	} else if bare {
		n = 100
	}
	tokens := make([]addedToken, n)
	for i := range tokens {
		tokens[i].Content = fmt.Sprintf("<extra_id_%d>", i)
	}
	return tokens
}

// A tokenList is a JSON array of tokens, or an object that gives each a name.
type tokenList []addedToken

func (l *tokenList) UnmarshalJSON(data []byte) error {
	if !bytes.HasPrefix(data, []byte("{")) {
		return json.Unmarshal(data, (*[]addedToken)(l))
	}
	var named map[string]addedToken
	err := json.Unmarshal(data, &named)
	for _, name := range slices.Sorted(maps.Keys(named)) {
		*l = append(*l, named[name])
	}
	return err
}
