package render

import "github.com/skeg-dev/skeg/internal/generated"

// The codes of Output.Findings. Package generated describes them.
const (
	CodeValueChanged            = generated.CodeValueChanged
	CodeValueMoved              = generated.CodeValueMoved
	CodeValueAmbiguous          = generated.CodeValueAmbiguous
	CodeValueNotRecovered       = generated.CodeValueNotRecovered
	CodeValueKeptByChart        = generated.CodeValueKeptByChart
	CodeCertificateNotRenewable = generated.CodeCertificateNotRenewable
	CodeCertificateOutdated     = generated.CodeCertificateOutdated
)
