// Package tfevents writes scalars as TensorBoard reads them.
//
// A file is a list of records, each with one Event in protobuf's encoding:
//
//	length    8 bytes, little-endian like the checksums
//	checksum  4 bytes, of the length
//	event     length bytes
//	checksum  4 bytes, of the event
//
// A reader stops at a record that is cut short, and goes on to the folder's next file.
package tfevents

import (
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"math"
	"time"
)

// The keys of the fields, from TensorBoard's event.proto and summary.proto. A key is a field's
// number, shifted left by 3, and its wire type.
const (
	varint  = 0
	fixed64 = 1
	counted = 2
	fixed32 = 5

	eventWallTime    = 1<<3 | fixed64
	eventStep        = 2<<3 | varint
	eventFileVersion = 3<<3 | counted
	eventSummary     = 5<<3 | counted
	summaryValue     = 1<<3 | counted
	valueTag         = 1<<3 | counted
	valueSimple      = 2<<3 | fixed32
)

// FileName names a file that is begun at the given time. TensorBoard reads the files of a folder
// that have "tfevents" in their names, in the order of those names.
func FileName(now time.Time) string {
	return fmt.Sprintf("events.out.tfevents.%010d.gradc.%09d", now.Unix(), now.Nanosecond())
}

// Start returns the first record of a file.
func Start(now time.Time) []byte {
	return record(appendCounted(newEvent(now), eventFileVersion, []byte("brain.Event:2")))
}

// Scalar returns the record of one value. The tag must be valid UTF-8.
func Scalar(now time.Time, step int64, tag string, v float32) []byte {
	value := appendCounted(nil, valueTag, []byte(tag))
	value = binary.LittleEndian.AppendUint32(append(value, valueSimple), math.Float32bits(v))
	summary := appendCounted(nil, summaryValue, value)
	event := binary.AppendUvarint(append(newEvent(now), eventStep), uint64(step))
	return record(appendCounted(event, eventSummary, summary))
}

func newEvent(now time.Time) []byte {
	seconds := float64(now.UnixMicro()) / 1e6
	return binary.LittleEndian.AppendUint64([]byte{eventWallTime}, math.Float64bits(seconds))
}

func appendCounted(message []byte, key byte, field []byte) []byte {
	message = binary.AppendUvarint(append(message, key), uint64(len(field)))
	return append(message, field...)
}

func record(event []byte) []byte {
	r := binary.LittleEndian.AppendUint64(nil, uint64(len(event)))
	r = binary.LittleEndian.AppendUint32(r, checksum(r))
	r = append(r, event...)
	return binary.LittleEndian.AppendUint32(r, checksum(event))
}

// checksum is CRC-32C, masked as in TensorFlow's records.
func checksum(data []byte) uint32 {
	crc := crc32.Checksum(data, crc32.MakeTable(crc32.Castagnoli))
	return (crc>>15 | crc<<17) + 0xa282ead8
}
