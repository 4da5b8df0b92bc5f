package jsonshape_test

import (
	"encoding/json"
	"reflect"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/skeg-dev/skeg/internal/dev/jsonshape"
)

type Inner struct {
	Name  int `json:"name"`
	Count int `json:"count"`
}

type node struct {
	Name string `json:"name"`
	*Inner
	Secret   string           `json:"-"`
	When     time.Time        `json:"when,omitzero"`
	Children []node           `json:"children,omitempty"`
	ByName   map[string]Inner `json:"byName"`
}

func TestFieldsAreThoseThatAreWritten(t *testing.T) {
	shape := reflect.TypeFor[node]()
	assert.Equal(t, []jsonshape.Field{
		{Path: ".name", Type: "string"},
		{Path: ".count", Type: "number", Optional: true},
		{Path: ".when", Type: "time", Optional: true},
		{Path: ".children", Type: "list of the same as .", Optional: true},
		{Path: ".byName", Type: "map of object"},
		{Path: ".byName.*.name", Type: "number"},
		{Path: ".byName.*.count", Type: "number"},
	}, jsonshape.Fields(shape))

	full, err := json.Marshal(node{Inner: &Inner{}, When: time.Unix(1, 0), Children: []node{{}}, ByName: map[string]Inner{"a": {}}})
	require.NoError(t, err)
	assert.Empty(t, jsonshape.Unsampled(shape, string(full)))
	assert.Equal(t, []string{".when", ".children", ".byName.*.count"}, jsonshape.Unsampled(shape, `{"name": "", "count": 0}`, `{"byName": {"a": {"name": 1}}}`))
}
