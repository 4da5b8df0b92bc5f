package engine

// Limits bound what one chart may use.
type Limits struct{}
