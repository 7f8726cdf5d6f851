package script

import (
	"encoding/base64"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"strconv"
	"strings"
)

const (
	tokenMarker = "hf1_"
	maxToken    = 6 << 20 // room for the most names of the greatest length
)

// A Token is all that another process needs to take up a grant. Of the spec it keeps the kind,
// permits, limit and TTL.
type Token struct {
	Credential
	Spec    Spec
	Servers int
	Prefix  string
	Names   []string
}

// String encodes "<id> <fence> <kind> <permits> <limit> <ttl> <servers> ", then "<length> <bytes>"
// for the prefix and for each name, and a CRC-32 of all that.
func (t Token) String() string {
	body := fmt.Appendf(nil, "%s %d %c %d %d %d %d ",
		t.ID, t.Fence, t.Spec.Kind, t.Spec.Permits, t.Spec.Limit, t.Spec.TTL.Milliseconds(), t.Servers)
	for _, text := range append([]string{t.Prefix}, t.Names...) {
		body = append(append(strconv.AppendInt(body, int64(len(text)), 10), ' '), text...)
	}
	return tokenMarker + base64.RawURLEncoding.EncodeToString(binary.BigEndian.AppendUint32(body, crc32.ChecksumIEEE(body)))
}

var errDamagedToken = errors.New("the token is damaged: it was cut short or changed")

// ParseToken ignores white space around a token. Its errors never show one.
func ParseToken(text string) (Token, error) {
	encoded, marked := strings.CutPrefix(strings.TrimSpace(text), tokenMarker)
	if !marked {
		return Token{}, errors.New("this is not a token: one begins with " + tokenMarker)
	}
	if len(encoded) > maxToken {
		return Token{}, fmt.Errorf("this is not a token: none has %d bytes", len(text))
	}
	data, err := base64.RawURLEncoding.Strict().DecodeString(encoded)
	end := len(data) - crc32.Size
	if err != nil || end < 0 || crc32.ChecksumIEEE(data[:end]) != binary.BigEndian.Uint32(data[end:]) {
		return Token{}, errDamagedToken
	}
	return parseTokenBody(string(data[:end]))
}

func parseTokenBody(body string) (Token, error) {
	f := fields{rest: body}
	t := Token{Credential: Credential{ID: ID(f.word()), Fence: f.number()}}
	t.Spec = Spec{Kind: f.kind(), Permits: int(f.number()), Limit: int(f.number()), TTL: f.millis()}
	t.Servers, t.Prefix = int(f.number()), f.counted()
	for f.rest != "" && !f.bad {
		t.Names = append(t.Names, f.counted())
	}
	if f.bad || !t.ID.Valid() || t.Fence == 0 || len(t.Names) == 0 || len(t.Names) > 1 && t.Spec.Kind != Mutex {
		return Token{}, errDamagedToken
	}
	return t, nil
}
