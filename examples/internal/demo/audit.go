package demo

import (
	"fmt"
	"net/http"
	"sync/atomic"

	"k8s.io/client-go/rest"
)

// audit notices when the operator is refused a request, even one whose failure
// it would only log, such as an Event.
type audit struct{ forbidden atomic.Pointer[string] }

func (a *audit) wrap(cfg *rest.Config) *rest.Config {
	cfg = rest.CopyConfig(cfg)
	cfg.Wrap(func(next http.RoundTripper) http.RoundTripper { return audited{a, next} })
	return cfg
}

func (a *audit) err() error {
	if request := a.forbidden.Load(); request != nil {
		return fmt.Errorf("the operator was forbidden to %s: check its RBAC markers, then run hack/generate.sh", *request)
	}
	return nil
}

type audited struct {
	audit *audit
	next  http.RoundTripper
}

func (t audited) RoundTrip(req *http.Request) (*http.Response, error) {
	resp, err := t.next.RoundTrip(req)
	if err == nil && resp.StatusCode == http.StatusForbidden {
		t.audit.forbidden.CompareAndSwap(nil, new(req.Method+" "+req.URL.Path))
	}
	return resp, err
}
