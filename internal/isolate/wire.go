package isolate

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"reflect"
	"strings"

	"github.com/fxamacker/cbor/v2"

	"github.com/skeg-dev/skeg/internal/limit"
)

const (
	// maxReply bounds what a child can make its parent hold.
	maxReply   = 96 << 20
	maxMessage = 64 << 10
	// numberTag marks a json.Number. Both ends are the same program, so any unassigned tag will do.
	numberTag = 65_000
)

// kind says what a frame is.
type kind byte

const (
	// From the parent.
	kindMemory kind = iota + 1
	kindTask
	kindAnswer
	// From the child.
	kindReady
	kindQuestion
	kindResult
)

// frame is one message. On the wire it is the length of the rest, the head and the body, both in CBOR.
type frame struct {
	head
	body []byte
}

type head struct {
	_       struct{} `cbor:",toarray"`
	Kind    kind
	Task    string
	Memory  int64
	Failure *failure
}

// failure is an error in another process.
type failure struct {
	Message  string
	Exceeded bool
	// Refusal numbers the failed answer that caused it, from 1.
	Refusal int
	cause   error
}

func (f *failure) Error() string        { return f.Message }
func (f *failure) Unwrap() error        { return f.cause }
func (f *failure) Is(target error) bool { return f.Exceeded && target == limit.ErrExceeded }

func namesLimit(err error) bool { return errors.Is(err, limit.ErrExceeded) }

func failureOf(err error) *failure {
	if err == nil {
		return nil
	}
	f := &failure{Message: err.Error(), Exceeded: namesLimit(err)}
	if len(f.Message) > maxMessage {
		// A secret that is cut in two would no longer be recognised.
		f.Message = f.Message[:strings.LastIndexAny(f.Message[:maxMessage], " \n")+1] + "..."
	}
	if refused, ok := errors.AsType[*failure](err); ok {
		f.Refusal = refused.Refusal
	}
	return f
}

// codec keeps apart what JSON would not: int64, float64 and json.Number, nil and empty, and text that is not UTF-8.
type codec struct {
	encoder cbor.UserBufferEncMode
	decoder cbor.DecMode
}

func newCodec() (c codec, err error) {
	tags := cbor.NewTagSet()
	if err := tags.Add(cbor.TagOptions{EncTag: cbor.EncTagRequired, DecTag: cbor.DecTagRequired}, reflect.TypeFor[json.Number](),
		numberTag); err != nil {
		return c, err
	}
	if c.encoder, err = (cbor.EncOptions{Time: cbor.TimeRFC3339Nano,
		OmitEmpty: cbor.OmitEmptyGoValue}).UserBufferEncModeWithTags(tags); err != nil {
		return c, err
	}
	c.decoder, err = cbor.DecOptions{
		DefaultMapType: reflect.TypeFor[map[string]any](), IntDec: cbor.IntDecConvertSignedOrFail, UTF8: cbor.UTF8DecodeInvalid,
		MaxNestedLevels: math.MaxUint16, MaxArrayElements: math.MaxInt32, MaxMapPairs: math.MaxInt32,
	}.DecModeWithTags(tags)
	return c, err
}

func (c codec) encode(h head, body any) ([]byte, error) {
	buffer := bytes.NewBuffer(make([]byte, 8, 256))
	if err := errors.Join(c.encoder.MarshalToBuffer(h, buffer), c.encoder.MarshalToBuffer(body, buffer)); err != nil {
		return nil, fmt.Errorf("encode %T for another process: %w", body, err)
	}
	data := buffer.Bytes()
	binary.BigEndian.PutUint64(data, uint64(len(data)-8))
	return data, nil
}

func (c codec) read(from *bufio.Reader) (f frame, err error) {
	var size [8]byte
	if _, err := io.ReadFull(from, size[:]); err != nil {
		return f, err
	}
	length := binary.BigEndian.Uint64(size[:])
	if length > math.MaxInt32 {
		return f, errors.New("what came is no frame")
	}
	data := make([]byte, length)
	if _, err := io.ReadFull(from, data); err != nil {
		return f, err
	}
	f.body, err = c.decoder.UnmarshalFirst(data, &f.head)
	return f, err
}

func (c codec) decode(body []byte, into any) error {
	if err := c.decoder.Unmarshal(body, into); err != nil {
		return fmt.Errorf("decode %T from another process: %w", into, err)
	}
	return nil
}
