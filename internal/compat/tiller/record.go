package tiller

import (
	"bytes"
	"compress/gzip"
	"encoding/base64"
	"errors"
	"fmt"
	"io"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/protoadapt"
	"google.golang.org/protobuf/reflect/protoreflect"
	helm "helm.sh/helm/v4/pkg/release/v1"
	hapi "k8s.io/helm/pkg/proto/hapi/release"
)

// No real record comes near these limits, and a forged one must not exhaust memory.
const (
	// A release had to fit in one of Tiller's messages.
	unpackedLimit = 32 << 20
	// Two bytes can stand for a message that takes hundreds once decoded.
	fieldLimit = 250_000
	depthLimit = 32
)

// DecodeRecord turns the key "release" of one of Tiller's ConfigMaps or Secrets into Helm's record.
// Its errors quote nothing of the content.
func DecodeRecord(data []byte) (*helm.Release, error) {
	encoded, err := base64.StdEncoding.AppendDecode(nil, data)
	if err != nil {
		return nil, fmt.Errorf("it is not base64: %w", err)
	}
	// The oldest Tillers did not compress.
	if bytes.HasPrefix(encoded, []byte{0x1f, 0x8b, 0x08}) {
		if encoded, err = gunzip(encoded); err != nil {
			return nil, err
		}
	}
	stored := &hapi.Release{}
	message := protoadapt.MessageV2Of(stored)
	if countFields(encoded, message.ProtoReflect().Descriptor(), depthLimit) > fieldLimit {
		return nil, fmt.Errorf("it has more than %d fields, or nests more than %d deep", fieldLimit, depthLimit)
	}
	if err := (proto.UnmarshalOptions{DiscardUnknown: true}).Unmarshal(encoded, message); err != nil {
		return nil, fmt.Errorf("it is not a release in protobuf: %w", err)
	}
	if stored.Name == "" || stored.Namespace == "" || stored.Version < 1 || stored.Info.GetStatus() == nil ||
		stored.Chart.GetMetadata() == nil {
		return nil, errors.New("it lacks a name, namespace, revision, status or chart")
	}
	return convertRelease(stored)
}

func gunzip(packed []byte) ([]byte, error) {
	var unpacked []byte
	reader, err := gzip.NewReader(bytes.NewReader(packed))
	if err == nil {
		unpacked, err = io.ReadAll(io.LimitReader(reader, unpackedLimit+1))
	}
	switch {
	case len(unpacked) > unpackedLimit:
		return nil, fmt.Errorf("it unpacks to more than %d MiB", unpackedLimit>>20)
	case err != nil:
		return nil, fmt.Errorf("it does not unpack: %w", err)
	}
	return unpacked, nil
}

// countFields counts the values in a message without decoding them, and stops once past the limit.
// It leaves malformed input to the decoder.
func countFields(encoded []byte, message protoreflect.MessageDescriptor, depth int) (count int) {
	if depth == 0 {
		return fieldLimit + 1
	}
	for len(encoded) > 0 && count <= fieldLimit {
		number, wireType, tagSize := protowire.ConsumeTag(encoded)
		_, _, size := protowire.ConsumeField(encoded)
		if size < 0 {
			break
		}
		count++
		if field := message.Fields().ByNumber(number); field != nil && wireType == protowire.BytesType {
			content, _ := protowire.ConsumeBytes(encoded[tagSize:])
			if field.Message() != nil {
				count += countFields(content, field.Message(), depth-1)
			} else if field.Kind() == protoreflect.EnumKind {
				count += len(content) // A packed list has up to one in each byte.
			}
		}
		encoded = encoded[size:]
	}
	return count
}
