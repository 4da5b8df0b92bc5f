package stablevalues

import (
	"cmp"
	"errors"
	"maps"
	"strconv"
	"strings"
	"text/template"
)

// EnterFunc and LeaveFunc name the template functions that tell a [Pass] who calls.
// A file or named template calls the first with its name, and the second at its end.
const (
	EnterFunc = "skegEnter"
	LeaveFunc = "skegLeave"
)

// IsGenerator reports whether a template function makes up a value.
func IsGenerator(name string) bool {
	switch name {
	case "randAlphaNum", "randAlpha", "randAscii", "randNumeric", "randBytes", "randInt", "shuffle", "uuidv4",
		"genPrivateKey", "genCA", "genCAWithKey", "genSelfSignedCert", "genSelfSignedCertWithKey",
		"genSignedCert", "genSignedCertWithKey", "bcrypt", "htpasswd", "encryptAES", "now", "ago":
		return true
	}
	return false
}

// WalksMap reports whether a template function's result has the order of a map.
func WalksMap(name string) bool { return name == "keys" || name == "values" }

// IsTracked reports whether a [Pass] needs to know from where a template function is called.
func IsTracked(name string) bool {
	switch name {
	case "lookup", "sha1sum", "sha256sum", "sha512sum", "adler32sum":
		return true
	}
	return IsGenerator(name) || WalksMap(name)
}

// Pass is one run of a chart's templates. It answers their generator calls and notes what they do.
type Pass struct {
	supply func(*call) (value, error)
	orders map[string][]string

	stack     []*frame
	calls     []*call
	bySite    map[string]*call
	orderings []ordering
	hashes    []hashing
	reads     []read
	output    *rendering
}

// frame is one run of a file or a named template.
type frame struct {
	name string
	// nth counts the earlier runs of the same template from the same caller.
	nth    int
	counts map[string]int
}

// call is one call of a generator.
type call struct {
	// sites names the call as seen from each of its frames, outermost first.
	sites   []string
	file    string
	frame   *frame
	request request
	value   value
}

// site names the call in a way that other passes of the same chart repeat.
func (c *call) site() string { return c.sites[0] }

// Restart forgets what the pass noted, so that the templates can run again.
func (p *Pass) Restart() {
	*p = Pass{supply: p.supply, orders: p.orders, stack: []*frame{newFrame("", 0)}, bySite: map[string]*call{}}
}

// CalledGenerator reports whether a template has made up a value.
func (p *Pass) CalledGenerator() bool { return len(p.calls) > 0 }

func newFrame(name string, nth int) *frame {
	return &frame{name: name, nth: nth, counts: map[string]int{}}
}

func (p *Pass) count(name string) int {
	counts := p.stack[len(p.stack)-1].counts
	counts[name]++
	return counts[name] - 1
}

func (p *Pass) enter(name string) string {
	p.stack = append(p.stack, newFrame(name, p.count("/"+name)))
	return ""
}

func (p *Pass) leave() string {
	p.stack = p.stack[:max(len(p.stack)-1, 1)]
	return ""
}

// File returns the template file that is being rendered.
func (p *Pass) File() string { return p.stack[min(1, len(p.stack)-1)].name }

// sites counts a call of function and names it from each frame.
func (p *Pass) sites(function string) []string {
	tail := function + "#" + strconv.Itoa(p.count(function))
	if len(p.stack) == 1 {
		return []string{tail}
	}
	sites := make([]string, len(p.stack)-1)
	for i := len(sites) - 1; i >= 0; i-- {
		f := p.stack[i+1]
		sites[i] = f.name + " " + tail
		tail = f.name + "#" + strconv.Itoa(f.nth) + " " + tail
	}
	return sites
}

func (p *Pass) call(function string, req request) (value, error) {
	c := &call{sites: p.sites(function), file: p.File(), frame: p.stack[len(p.stack)-1], request: req}
	var err error
	c.value, err = p.supply(c)
	p.calls = append(p.calls, c)
	p.bySite[c.site()] = c
	return c.value, err
}

func (p *Pass) text(function string, req request) (string, error) {
	drawn, err := p.call(function, req)
	return drawn.text, err
}

// Funcs returns the functions that replace Helm's for this pass.
func (p *Pass) Funcs() template.FuncMap {
	funcs := template.FuncMap{
		EnterFunc: p.enter, LeaveFunc: p.leave,
		"keys": p.keys, "values": p.values,
		"randBytes": p.randBytes, "randInt": p.randInt, "shuffle": p.shuffle,
		"uuidv4":        func() (string, error) { return p.text("uuidv4", uuidRequest{}) },
		"genPrivateKey": p.genPrivateKey, "bcrypt": p.bcrypt, "htpasswd": p.htpasswd, "encryptAES": p.encryptAES,
	}
	for name, alphabet := range map[string]string{"randAlphaNum": alphanumeric, "randAlpha": letters, "randNumeric": digits,
		"randAscii": printable} {
		funcs[name] = func(length int) (string, error) {
			if length <= 0 {
				return "", nil
			}
			return p.text(name, textRequest{alphabet: alphabet, length: length})
		}
	}
	maps.Copy(funcs, p.certificateFuncs())
	maps.Copy(funcs, p.clockFuncs())
	maps.Copy(funcs, p.hashFuncs())
	return funcs
}

func (p *Pass) randBytes(count int) (string, error) {
	switch {
	case count < 0:
		return "", errors.New("the count must not be negative")
	case count == 0:
		return "", nil
	}
	return p.text("randBytes", bytesRequest{count: count})
}

func (p *Pass) randInt(low, high int) (int, error) {
	if high <= low || high-low <= 0 {
		return 0, errors.New("the second number must be greater than the first")
	}
	text, err := p.text("randInt", intRequest{low: low, high: high})
	if err != nil {
		return 0, err
	}
	return strconv.Atoi(text)
}

func (p *Pass) shuffle(text string) (string, error) {
	if text == "" {
		return "", nil
	}
	return p.text("shuffle", shuffleRequest{text})
}

func (p *Pass) genPrivateKey(keyType string) (string, error) {
	if keyType = cmp.Or(keyType, "rsa"); keyLabel(keyType) == "" {
		return sprigFunc[func(string) string]("genPrivateKey")(keyType), nil // A fixed complaint.
	}
	return p.text("genPrivateKey", keyRequest{keyType})
}

func (p *Pass) bcrypt(password string) (string, error) {
	if len(password) > bcryptLimit {
		return sprigFunc[func(string) string]("bcrypt")(password), nil // A fixed complaint.
	}
	return p.text("bcrypt", bcryptRequest{password})
}

func (p *Pass) htpasswd(user, password string) (string, error) {
	if strings.Contains(user, ":") {
		return sprigFunc[func(string, string) string]("htpasswd")(user, password), nil // A fixed complaint.
	}
	hash, err := p.bcrypt(password)
	return user + ":" + hash, err
}

func (p *Pass) encryptAES(password, plaintext string) (string, error) {
	if plaintext == "" {
		return "", nil
	}
	return p.text("encryptAES", aesRequest{password, plaintext})
}

func (p *Pass) certificateFuncs() template.FuncMap {
	issue := func(req certRequest, ips, hosts []any) (certificate, error) {
		req, err := req.withNames(ips, hosts)
		if err != nil {
			return certificate{}, err
		}
		issued, err := p.call(string(req.sort()), req)
		return certificate{Cert: issued.text, Key: issued.key}, err
	}
	withKey := func(req certRequest, ips, hosts []any, key string) (certificate, error) {
		if _, err := parseKey(key); err != nil {
			return certificate{}, err
		}
		req.key = key
		return issue(req, ips, hosts)
	}
	return template.FuncMap{
		"buildCustomCert": buildCustomCert,
		"genCA": func(name string, days int) (certificate, error) {
			return issue(certRequest{isCA: true, commonName: name, days: days}, nil, nil)
		},
		"genCAWithKey": func(name string, days int, key string) (certificate, error) {
			return withKey(certRequest{isCA: true, commonName: name, days: days}, nil, nil, key)
		},
		"genSelfSignedCert": func(name string, ips, hosts []any, days int) (certificate, error) {
			return issue(certRequest{commonName: name, days: days}, ips, hosts)
		},
		"genSelfSignedCertWithKey": func(name string, ips, hosts []any, days int, key string) (certificate, error) {
			return withKey(certRequest{commonName: name, days: days}, ips, hosts, key)
		},
		"genSignedCert": func(name string, ips, hosts []any, days int, ca certificate) (certificate, error) {
			return issue(certRequest{commonName: name, days: days, issuer: &ca}, ips, hosts)
		},
		"genSignedCertWithKey": func(name string, ips, hosts []any, days int, ca certificate, key string) (certificate, error) {
			return withKey(certRequest{commonName: name, days: days, issuer: &ca}, ips, hosts, key)
		},
	}
}
