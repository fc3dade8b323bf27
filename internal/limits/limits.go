// Package limits holds the limits on types and on files, which docs/formats.md lists.
// They are not API, so that a later version may raise them.
package limits

// The limits on a type keep every size in bytes far from overflow, and let an i32 index any axis.
const (
	Rank     = 16
	Size     = 1<<31 - 1 // of one axis
	Elements = 1 << 40
)

// Depth is how deeply the IR's regions may nest.
const Depth = 64

// The limits on a header, in bytes.
const (
	CheckpointHeader = 100_000_000 // as in the reference implementation
	NPYHeader        = 1 << 16
)

// DeflateRatio is the most that gzip and zip can compress. A file that claims more is damaged.
const DeflateRatio = 1032

// The limits on training data.
const (
	CSVFile       = 1<<31 - 1   // bytes, as saved and as UTF-8
	CSVRow        = 32 << 20    // bytes, of which package csv keeps several copies
	CSVSeparators = 1 << 20     // in a row; a field takes 40 bytes while it is read, even if it is empty
	CSVLead       = 100         // rows among which the header is looked for
	CSVClasses    = 1 << 20     // that are found in a column
	Pixels        = 178_956_970 // of a picture, as in Pillow: a small file can claim gigabytes
	Side          = 1 << 13     // of a picture after resizing
)

// The limits on an ONNX model. A few bytes of a file can ask for any amount of work.
const (
	ONNXFile     = 1<<31 - 1 // bytes, as protobuf has it
	ONNXDepth    = 32        // graphs or functions inside one another
	ONNXNodes    = 1 << 18   // with functions expanded; also the entries of any list of messages
	ONNXOverlap  = 4         // the bytes of the tensors in a file of external data, over its own
	ONNXResult   = 1 << 31   // elements in a node's result
	ONNXUnrolled = 1 << 12   // iterations of loops that are built one by one, or taps of a filter
	ONNXCounted  = 1 << 16   // iterations of a loop that can end early, if gradients are to pass
	ONNXDet      = 256       // rows, each of which takes its own nodes to eliminate
	ONNXList     = 1 << 24   // entries of a list that an op works out, such as the places along a resized axis
	ONNXComputed = 1 << 28   // bytes that are computed while the graph is built
)

// The limits on a pretrained model, whose files come with a download.
const (
	ModelText       = 1 << 27 // bytes in a file of JSON or other text; a large tokenizer.json has a quarter of it
	ModelLabels     = 1 << 20 // that num_labels may ask for
	ModelLayers     = 512     // each takes half a megabyte to compile, before the weights can show that it is not there
	PictureFile     = 1 << 30 // bytes, for its preprocessor
	Modules         = 64      // of sentence-transformers; also the modes of its pooling
	Token           = 1 << 12 // bytes
	TokenizerSteps  = 1 << 10 // in one stage
	TokenizerGrowth = 32      // how many times as long a stage may make a text; NFKC alone reaches 11
)

// The limits on a chat template. Its work is counted in bytes, and may grow with the conversation.
const (
	ChatTemplate       = 1 << 17 // bytes; a long one has a fifth of it
	ChatDepth          = 256     // statements, expressions and calls inside one another
	ChatWork           = 1 << 26
	ChatWorkPerMessage = 1 << 20
	ChatWorkPerByte    = 100
)
