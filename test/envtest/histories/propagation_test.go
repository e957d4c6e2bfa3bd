package histories

import (
	"bytes"
	"context"
	"encoding/json"
	"io"
	"net/http"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

type propagationKey struct{}

func propagationOf(ctx context.Context) metav1.DeletionPropagation {
	propagation, _ := ctx.Value(propagationKey{}).(metav1.DeletionPropagation)
	return propagation
}

// A propagationReader puts a deletion's policy in the request's context, since a testbed.Fault is not given the body.
type propagationReader struct{ next http.RoundTripper }

func (p propagationReader) RoundTrip(req *http.Request) (*http.Response, error) {
	if req.Method != http.MethodDelete || req.Body == nil {
		return p.next.RoundTrip(req)
	}
	defer req.Body.Close()
	body, err := io.ReadAll(req.Body)
	if err != nil {
		return nil, err
	}
	options := &metav1.DeleteOptions{}
	if json.Valid(body) {
		err = json.Unmarshal(body, options)
	} else {
		_, _, err = decoder.Decode(body, nil, options)
	}
	if err != nil {
		return nil, err
	}
	req = req.Clone(req.Context())
	if options.PropagationPolicy != nil {
		req = req.WithContext(context.WithValue(req.Context(), propagationKey{}, *options.PropagationPolicy))
	}
	req.Body = io.NopCloser(bytes.NewReader(body))
	return p.next.RoundTrip(req)
}
