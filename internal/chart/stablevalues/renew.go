package stablevalues

import (
	"cmp"
	"slices"
	"strings"
	"time"
)

// clockSkew is how far a replacement is dated back, so that a slow clock accepts it at once.
const clockSkew = 5 * time.Minute

// assignCertificate keeps, renews or replaces the slot's certificate.
func (s *assignment) assignCertificate(slot *slot, req certRequest) (value, error) {
	issuer := s.issuerOf(req)
	signable := issuer == nil || !issuer.record.KeyLost
	reason := ""
	if slot.record != nil {
		reason = s.objection(slot, req, issuer, signable && (!req.isCA || !slot.record.KeyLost))
	}
	if (slot.record == nil || reason != "") && !signable {
		// The next pass makes a new CA, and with it every certificate under it.
		issuer.replaceBecause = "a certificate must be signed and the CA's key was never stored"
		issuer.rotated = issuer.rotated || slot.rotated
		s.again = true
		req.issuer = nil
		return req.standIn(s.source, value{})
	}
	if slot.record == nil {
		if err := s.draw(slot, req); err != nil {
			return value{}, err
		}
		slot.record.Days = req.days
	}
	slot.record.NoRenewal = !signable || req.isCA && slot.record.KeyLost
	due := slot.record.renewAt()
	if reason != "" || !s.frozen && !due.IsZero() && !s.source.now.Before(due) {
		if err := s.reissue(slot, req, reason); err != nil {
			return value{}, err
		}
	}
	s.issuers[slot.record.Value] = slot
	return value{text: slot.record.Value, key: cmp.Or(req.key, slot.record.Key)}, nil
}

// issuerOf returns the slot of the CA that is to sign, or nil if the chart did not generate one.
func (s *assignment) issuerOf(req certRequest) *slot {
	if req.issuer == nil {
		return nil
	}
	return s.issuers[req.issuer.Cert]
}

// objection says why the held certificate cannot stay, or "" if it can.
func (s *assignment) objection(slot *slot, req certRequest, issuer *slot, signable bool) string {
	held := slot.record
	cert, err := parseCertificate(held.Value)
	switch {
	case err != nil:
		return req.mismatch(held)
	case slot.replaceBecause != "":
		return slot.replaceBecause
	case held.KeyLost && req.key == "" && slot.keyIsOutput():
		return "the chart now uses its key, which was never stored"
	}
	if issuer != nil && !issuer.published() && !issuer.rotated && !req.issued(cert) {
		// Nobody can check against a CA that is in no output field, so it does not matter that it is another.
		req.anyIssuer = true
	}
	slot.lacks = nil
	if !signable {
		// A longer life or one more name is not worth replacing a CA that clients trust.
		req.days = held.Days
		if added, removed := req.nameChanges(cert); len(removed) == 0 {
			req.hosts = cert.DNSNames
			req.ips = cert.IPAddresses
			slot.lacks = added
		}
	}
	return req.mismatch(held)
}

// reissue signs the certificate anew, with its key if that is known. An empty reason means renewal.
func (s *assignment) reissue(slot *slot, req certRequest, reason string) error {
	old := *slot.record
	key := req.key
	if key == "" && !old.KeyLost {
		key = old.Key
	}
	if key == "" {
		var err error
		if key, err = certificateKey(s.source); err != nil {
			return err
		}
	}
	template := req.template(s.source)
	template.NotBefore = template.NotBefore.Add(-clockSkew)
	previous, err := parseCertificate(old.Value)
	sameKey := err == nil && keyBelongs(key, previous)
	if sameKey {
		// Go has changed how it derives this, and old certificates name their CA by it.
		template.SubjectKeyId = previous.SubjectKeyId
	}
	issued, signErr := req.sign(template, key)
	if signErr != nil {
		return signErr
	}
	interchangeable := req.isCA && sameKey && previous.Subject.CommonName == req.commonName
	if err == nil && req.issuer == nil && !interchangeable && slot.trusted() && !slot.rotated {
		// Servers go on presenting what the old one vouches for until they reload.
		issued.text += encodePEM(labelCertificate, previous.Raw)
	}
	s.replace(slot, req, issued, reason)
	slot.record.Days = req.days
	slot.record.progress.keptKey = sameKey && (!old.progress.drawn || old.progress.keptKey)
	slot.renewed = slot.renewed || reason == ""
	slot.replaceBecause = ""
	return nil
}

func (s *slot) keyIsOutput() bool {
	return slices.ContainsFunc(s.outputs, func(l outputField) bool { return l.occurrence != nil && l.occurrence.isKey })
}

// published reports whether the certificate itself is in any output field.
func (s *slot) published() bool {
	return len(s.outputs) == 0 || slices.ContainsFunc(s.outputs, func(l outputField) bool { return !l.Indirect })
}

// trusted reports whether the certificate ends up where clients look for those that they trust.
func (s *slot) trusted() bool {
	return slices.ContainsFunc(s.outputs, func(l outputField) bool {
		key := strings.ToLower(l.Key)
		return !l.Indirect && (strings.HasSuffix(key, "cabundle") || strings.HasPrefix(key, "ca"))
	})
}
