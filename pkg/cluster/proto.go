package cluster

import (
	"encoding/binary"
	"slices"

	"google.golang.org/protobuf/encoding/protowire"
)

// protoMessage is any of Kubernetes' built-in types. Unmarshal adds to what it already holds.
type protoMessage interface{ Unmarshal([]byte) error }

// protoField is one field of a protobuf message. It points into that message.
type protoField struct {
	number protowire.Number
	// whole is the field with its tag. value is nil unless it is a string, bytes or a message.
	whole, value []byte
}

func eachField(message []byte, visit func(protoField) error) error {
	for len(message) > 0 {
		number, kind, length := protowire.ConsumeField(message)
		if length < 0 {
			return protowire.ParseError(length)
		}
		field := protoField{number: number, whole: message[:length]}
		if kind == protowire.BytesType {
			_, _, tagLength := protowire.ConsumeTag(message)
			field.value, _ = protowire.ConsumeBytes(message[tagLength:])
		}
		if err := visit(field); err != nil {
			return err
		}
		message = message[length:]
	}
	return nil
}

// protoFields names the parts of a protobuf message to keep, by field number.
// A field with none of its own is kept whole.
type protoFields map[protowire.Number]protoFields

// otherFields, as a key, keeps each field that is not named. omitted, as a value, makes an exception.
const otherFields protowire.Number = 0

var omitted = protoFields{}

// The fields of every built-in object that has them.
const metadataField, specField, statusField = 1, 2, 3

// trim appends the fields of a message that are to be kept.
func (keep protoFields) trim(kept, message []byte) ([]byte, error) {
	_, keepsOthers := keep[otherFields]
	err := eachField(message, func(field protoField) error {
		switch inner, named := keep[field.number]; {
		case inner != nil && len(inner) == 0:
		case inner != nil && field.value != nil:
			// The length is known only afterwards, and goes in front.
			start := len(kept)
			trimmed, err := inner.trim(kept, field.value)
			if err != nil {
				return err
			}
			header := protowire.AppendTag(make([]byte, 0, 2*binary.MaxVarintLen64), field.number, protowire.BytesType)
			kept = slices.Insert(trimmed, start, protowire.AppendVarint(header, uint64(len(trimmed)-start))...)
		case named || keepsOthers:
			kept = append(kept, field.whole...)
		}
		return nil
	})
	return kept, err
}

// valueAt returns the value at a path of field numbers, or nil.
func valueAt(message []byte, path ...protowire.Number) (value []byte, _ error) {
	if len(path) == 0 {
		return message, nil
	}
	err := eachField(message, func(field protoField) (err error) {
		if field.number == path[0] {
			value, err = valueAt(field.value, path[1:]...)
		}
		return err
	})
	return value, err
}
