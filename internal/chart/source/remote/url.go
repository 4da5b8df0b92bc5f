// Package remote makes the HTTP requests of chart sources. It keeps credentials to the host that
// they belong to and out of errors, limits time and size, and leaves alone a server that asks it to.
package remote

import (
	"net"
	"net/url"
	"strings"
)

// Origin is the scheme, host and port to which a credential belongs.
func Origin(u *url.URL) string {
	port := u.Port()
	if port == "" {
		port = map[string]string{"http": "80", "https": "443", "ssh": "22", "git": "9418"}[u.Scheme]
	}
	return u.Scheme + "://" + net.JoinHostPort(strings.ToLower(u.Hostname()), port)
}

// Covers reports whether a credential for origin may go to u: to the same place, or from a
// host's usual HTTP port to its usual HTTPS port.
func Covers(origin string, u *url.URL) bool {
	return origin == Origin(u) ||
		u.Scheme == "https" && u.Port() == "" && origin == Origin(&url.URL{Scheme: "http", Host: u.Host})
}

// Redact shows a URL without its user, query and fragment, any of which may hold a credential.
// It works on text, because a password with odd characters makes a URL unparsable.
func Redact(raw string) string {
	scheme, rest, ok := strings.Cut(raw, "://")
	if scheme += "://"; !ok {
		scheme = ""
		rest = raw
	}
	if query := strings.IndexAny(rest, "?#"); query >= 0 {
		if strings.Contains(rest[query:], "@") {
			return scheme + "..." // either side of the @ may be the secret one
		}
		rest = rest[:query]
	}
	return scheme + rest[strings.LastIndex(rest, "@")+1:]
}
