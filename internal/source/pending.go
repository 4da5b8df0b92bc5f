package source

import (
	"context"
	"errors"
	"net/url"

	v1 "github.com/skeg-dev/skeg/api/v1"
	"github.com/skeg-dev/skeg/internal/source/index"
)

func homeOf(c v1.Chart) (*url.URL, error) {
	if c.Repository == "" {
		return nil, nil
	}
	return parseRepository(c.Repository)
}

func (j *job) fromGit(context.Context, *answer) (content, string, error) {
	return content{}, "", errors.ErrUnsupported
}

func (j *job) fromRegistry(context.Context, *url.URL, v1.Chart, wanted) (content, error) {
	return content{}, errors.ErrUnsupported
}

func (j *job) downloadListedInRegistry(context.Context, *url.URL, v1.Chart, index.Entry) (content, error) {
	return content{}, errors.ErrUnsupported
}
