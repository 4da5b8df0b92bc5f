package gitrepo

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/go-git/go-git/v5/plumbing/format/packfile"
	"github.com/go-git/go-git/v5/plumbing/format/pktline"
	"github.com/go-git/go-git/v5/plumbing/protocol/packp/capability"

	"github.com/skeg-dev/skeg/internal/chart/source/fault"
)

// Limits on one fetch.
const (
	maxPackSize   = 512 << 20
	maxObjects    = 1_000_000
	maxObjectSize = 128 << 20
	maxInflated   = 8 << 30
)

// packRequest asks for objects.
type packRequest struct {
	wants, haves []string
	// snapshot asks for the commits without their history. The haves have none either.
	snapshot bool
}

// thin reports whether the pack may hold deltas against what the mirror has. Without that, git
// sends every file of a snapshot again.
func (r packRequest) thin() bool { return r.snapshot && len(r.haves) > 0 }

func (r packRequest) encode(offered *capability.List) []byte {
	var request bytes.Buffer
	line := func(text string) { _, _ = fmt.Fprintf(&request, "%04x%s\n", len(text)+5, text) }
	abilities := ""
	for _, c := range []capability.Capability{
		capability.MultiACK, capability.MultiACKDetailed, // Azure DevOps refuses a client without them
		capability.Sideband64k, capability.OFSDelta, capability.NoProgress, capability.Shallow, capability.ThinPack,
	} {
		if offered.Supports(c) && (c != capability.ThinPack || r.thin()) {
			abilities += " " + string(c)
		}
	}
	for _, want := range r.wants {
		line("want " + want + abilities)
		abilities = ""
	}
	if r.snapshot {
		for _, have := range r.haves {
			line("shallow " + have)
		}
		line("deepen 1")
	}
	request.Write(pktline.FlushPkt)
	for _, have := range r.haves {
		line("have " + have)
	}
	line("done")
	return request.Bytes()
}

// packReader takes the pack out of a response, past the acknowledgements and out of its side band.
type packReader struct {
	response *bufio.Reader
	lines    *pktline.Scanner
	pending  []byte
	begun    bool
	bare     bool // the server has no side band
}

func newPackReader(response io.Reader) *packReader {
	buffered := bufio.NewReader(response)
	return &packReader{response: buffered, lines: pktline.NewScanner(buffered)}
}

func (r *packReader) Read(p []byte) (int, error) {
	for len(r.pending) == 0 {
		if !r.begun {
			next, _ := r.response.Peek(4)
			r.bare = string(next) == "PACK"
			r.begun = r.bare
		}
		if r.bare {
			return r.response.Read(p)
		}
		if err := r.nextLine(); err != nil {
			return 0, err
		}
	}
	n := copy(p, r.pending)
	r.pending = r.pending[n:]
	return n, nil
}

func (r *packReader) nextLine() error {
	const dataBand, errorBand = 1, 3
	if !r.lines.Scan() {
		var said *pktline.ErrorLine
		switch err := r.lines.Err(); {
		case errors.As(err, &said):
			return serverSaid(said.Text)
		case errors.Is(err, fault.ErrUnavailable):
			return err
		}
		return brokeOff(io.ErrUnexpectedEOF)
	}
	switch line := r.lines.Bytes(); {
	case len(line) == 0 && r.begun:
		return io.EOF
	case len(line) > 0 && line[0] == dataBand:
		r.pending = line[1:]
		r.begun = true
	case len(line) > 0 && line[0] == errorBand:
		return serverSaid(strings.TrimSpace(string(line[1:])))
	}
	return nil
}

// checkPack refuses a pack that would take too much memory or time, before anything holds its objects.
func checkPack(pack io.Reader) (objects uint32, err error) {
	scanner := packfile.NewScanner(pack)
	if _, objects, err = scanner.Header(); err != nil {
		return 0, malformedPack(err)
	}
	if objects > maxObjects {
		return 0, fmt.Errorf("the fetch has more than %d objects, which is the limit; use a branch or a tag, or a smaller repository", maxObjects)
	}
	var total uint64
	for range objects {
		size, err := nextObjectSize(scanner)
		if err != nil {
			return 0, malformedPack(err)
		}
		if total += size; size > maxObjectSize || total > maxInflated {
			return 0, fmt.Errorf("the repository has a file over %d MiB, or over %d GiB in all, which are the limits; keep charts in a smaller one",
				maxObjectSize>>20, maxInflated>>30)
		}
	}
	return objects, nil
}

// nextObjectSize gives a delta's size once applied, which is the second number at its start.
func nextObjectSize(scanner *packfile.Scanner) (uint64, error) {
	header, err := scanner.NextObjectHeader()
	if err != nil {
		return 0, err
	}
	size := uint64(max(header.Length, 0))
	if size > maxObjectSize {
		return size, nil
	}
	start := make(prefixWriter, 0, 2*binary.MaxVarintLen64)
	if _, _, err := scanner.NextObject(&start); err != nil || !header.Type.IsDelta() {
		return size, err
	}
	numbers := bytes.NewReader(start)
	if _, err := binary.ReadUvarint(numbers); err != nil {
		return 0, err
	}
	applied, err := binary.ReadUvarint(numbers)
	return max(size, applied), err
}

// prefixWriter keeps what fits its capacity.
type prefixWriter []byte

func (w *prefixWriter) Write(p []byte) (int, error) {
	*w = append(*w, p[:min(len(p), cap(*w)-len(*w))]...)
	return len(p), nil
}

func malformedPack(err error) error {
	return fault.New(fault.ErrUnavailable, "the git server sent a broken pack: %w; try again later", err)
}
