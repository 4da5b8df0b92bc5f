package gitrepo

import (
	"bytes"
	"compress/zlib"
	"encoding/binary"
	"io"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestURLs(t *testing.T) {
	for raw, want := range map[string][4]string{
		"git@example.com:team/repo.git":       {"ssh", "git", "example.com:22", "team/repo.git"},
		"example.com:/srv/repo":               {"ssh", "", "example.com:22", "/srv/repo"},
		"me@[::1]:repo":                       {"ssh", "me", "[::1]:22", "repo"},
		"ssh://git@example.com:2222/repo.git": {"ssh", "git", "example.com:2222", "/repo.git"},
		"https://example.com/a%20b/":          {"https", "", "example.com:443", "/a b"},
		"git+ssh://me@example.com/repo":       {"ssh", "me", "example.com:22", "/repo"},
		"git://example.com/repo":              {"git", "", "example.com:9418", "/repo"},
	} {
		u, err := ParseURL(raw)
		require.NoError(t, err, raw)
		assert.Equal(t, want, [4]string{u.Scheme, u.User.Username(), address(u), u.Path})
	}
	for _, raw := range []string{"", "/srv/repo", "../repo", "file:///repo", `C:\repo`, "ext::command", "host:-option", "git://host/a%00b", "me:hidden@host:repo"} {
		_, err := ParseURL(raw)
		require.ErrorContains(t, err, "not a git URL", raw)
		assert.NotContains(t, err.Error(), "hidden")
	}
}

func TestSubmoduleOfAnSCPStyleURL(t *testing.T) {
	parent, err := ParseURL("git@example.com:team/app.git")
	require.NoError(t, err)
	u, err := submoduleURL(parent, "../lib.git")
	require.NoError(t, err)
	assert.Equal(t, "team/lib.git", u.Path)
	assert.Equal(t, parent.Host, u.Host)
}

func TestResponses(t *testing.T) {
	for _, row := range []struct{ reason, response, wantErr string }{
		{"a side band with progress", "0008NAK\n0007\x01PA0008\x02...0008\x01CK!0000", ""},
		{"a shallow list first", "000eshallow a\n00000008ACK\n000a\x01PACK!0000", ""},
		{"no side band", "0008NAK\nPACK!", ""},
		{"a refusal", "000bERR no\n", `said "no"`},
		{"a failure halfway", "0007\x01PA0009\x03full", `said "full"`},
		{"cut short", "0008NAK\n0007\x01PA", "broke off"},
	} {
		pack, err := io.ReadAll(newPackReader(strings.NewReader(row.response)))
		if row.wantErr != "" {
			assert.ErrorContains(t, err, row.wantErr, row.reason)
		} else if assert.NoError(t, err, row.reason) {
			assert.Equal(t, "PACK!", string(pack), row.reason)
		}
	}
}

func TestPackLimits(t *testing.T) {
	header := func(objects uint32) []byte {
		return binary.BigEndian.AppendUint32([]byte("PACK\x00\x00\x00\x02"), objects)
	}
	_, err := checkPack(bytes.NewReader(header(maxObjects + 1)))
	require.ErrorContains(t, err, "more than 1000000 objects")

	// A few bytes of delta can stand for a huge file.
	delta := binary.AppendUvarint([]byte{1}, maxObjectSize+1)
	pack := bytes.NewBuffer(append(header(1), 0x70|byte(len(delta))))
	pack.Write(make([]byte, 20))
	zipped := zlib.NewWriter(pack)
	_, err = zipped.Write(delta)
	require.NoError(t, err)
	require.NoError(t, zipped.Close())
	_, err = checkPack(pack)
	require.ErrorContains(t, err, "a file over 128 MiB")
}
