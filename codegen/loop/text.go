package loop

import (
	"encoding/binary"
	"fmt"
	"math"
	"strings"
)

var (
	opNames = strings.Fields(`none const iota move add sub mul max min div rem fma sqrt floor trunc round roundf16
		dotbf16 doti16 doti8 dotu8 dotu8i8 dotu8i7 maxi8 mini8
		and or xor andnot shl shr sar eq ne lt le select convert bitcast splat first swap ziplo ziphi evenquads oddquads
		load broadcast gather loadpairs store prefetch flush for if fail`)
	kindNames = strings.Fields("none int f32 f64 i32 i64 mask32 mask64")
)

func (op Op) String() string { return name(opNames, int(op)) }

func (k Kind) String() string { return name(kindNames, int(k)) }

func name(names []string, i int) string {
	if i >= len(names) {
		return fmt.Sprint(i)
	}
	return names[i]
}

func (r Reg) String() string { return fmt.Sprint("r", r.ID) }

// String returns the kernel for people to read, one instruction to a line.
func (k *Kernel) String() string {
	var text strings.Builder
	fmt.Fprintf(&text, "kernel operands=%d scratch=%d tile=%v\n", k.Operands, k.Scratch, k.Tile)
	writeBody(&text, k.Body, "  ")
	return text.String()
}

func writeBody(text *strings.Builder, body []Instr, indent string) {
	for _, in := range body {
		text.WriteString(indent)
		if in.Dst.ID != 0 {
			fmt.Fprintf(text, "%v %v = ", in.Dst, in.Dst.Kind)
		}
		text.WriteString(in.Op.String())
		for _, r := range in.Args {
			if r.ID != 0 {
				fmt.Fprint(text, " ", r)
			}
		}
		switch {
		case in.Op == Const && in.Dst.Kind == F32:
			fmt.Fprint(text, " ", math.Float32frombits(uint32(in.Imm)))
		case in.Op == Const && in.Dst.Kind == F64:
			fmt.Fprint(text, " ", math.Float64frombits(uint64(in.Imm)))
		case in.Op == Const || in.Imm != 0:
			fmt.Fprint(text, " ", in.Imm)
		case Load <= in.Op && in.Op <= Prefetch:
			fmt.Fprintf(text, " p%d[%d", in.Addr.Operand, in.Addr.Offset)
			for _, t := range in.Addr.Terms {
				fmt.Fprintf(text, " + %d*%v", t.Scale, t.Reg)
			}
			text.WriteString("]")
		}
		if in.Lanes != 0 {
			fmt.Fprintf(text, " %dx%v", in.Lanes, in.Elem)
		}
		text.WriteString("\n")
		writeBody(text, in.Body, indent+"  ")
	}
}

// Key returns a string that two kernels share exactly if they are equal.
func (k *Kernel) Key() string {
	key := appendInts(make([]byte, 0, 24*k.Regs), k.Operands, k.Scratch, int(k.Tile.ID))
	return string(appendBody(key, k.Body))
}

func appendBody(key []byte, body []Instr) []byte {
	key = appendInts(key, len(body))
	for i := range body {
		in := &body[i]
		key = binary.AppendVarint(append(key, byte(in.Op), byte(in.Dst.Kind), byte(in.Elem)), in.Imm)
		key = appendInts(key, int(in.Dst.ID), int(in.Args[0].ID), int(in.Args[1].ID), int(in.Args[2].ID),
			in.Lanes, in.Addr.Operand, in.Addr.Offset, len(in.Addr.Terms))
		for _, t := range in.Addr.Terms {
			key = appendInts(key, int(t.Reg.ID), t.Scale)
		}
		key = appendBody(key, in.Body)
	}
	return key
}

func appendInts(key []byte, values ...int) []byte {
	for _, v := range values {
		key = binary.AppendVarint(key, int64(v))
	}
	return key
}
