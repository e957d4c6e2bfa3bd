package waittest

import (
	"bytes"
	"errors"
	"io"
	"net/http"

	"github.com/kubewait/kubewait/internal/apirequest"
)

var errKilled = errors.New("waittest: the operator was killed")

// transport carries the requests of one process. It notes its writes, and disturbs it
// at the one that a sweep has chosen.
type transport struct {
	next     http.RoundTripper
	operator *Operator
	process  *process
	// electionID names the Lease of leader election, whose renewals do not count as writes.
	electionID string
}

func (t *transport) RoundTrip(req *http.Request) (*http.Response, error) {
	req, body, err := withBodyRead(req)
	if err != nil {
		return nil, err
	}
	if t.process.killed.Load() {
		return nil, errKilled
	}
	request := apirequest.Parse(req)
	if request.Verb == "watch" {
		return t.watch(req, request)
	}
	isRenewal := request.Resource == "leases" && t.electionID != "" && request.Name == t.electionID
	if !request.IsWrite() || isRenewal {
		return t.next.RoundTrip(req)
	}
	t.operator.activity.noteWrite(request, body)

	fault := t.operator.fault
	if fault == nil || !fault.isDueAt(request) {
		return t.next.RoundTrip(req)
	}
	switch fault.kind {
	case lag:
		t.operator.beginLag(t.process, request)
		return t.next.RoundTrip(req)
	case killAfter:
		if resp, err := t.next.RoundTrip(req); err == nil {
			_ = resp.Body.Close()
		}
	case killBefore:
	}
	t.process.kill()
	go t.operator.restartAfterKill(t.process)
	return nil, errKilled
}

func (t *transport) watch(req *http.Request, request apirequest.Request) (*http.Response, error) {
	t.operator.activity.noteStartUp()
	resp, err := t.next.RoundTrip(req)
	if err == nil && resp.StatusCode == http.StatusOK {
		resp.Body = t.process.watches.Wrap(req.Context(), request, resp.Body)
	}
	return resp, err
}

// WrappedRoundTripper lets client-go reach the connections underneath.
func (t *transport) WrappedRoundTripper() http.RoundTripper { return t.next }

// withBodyRead returns the body of req, and a request that can still be sent.
func withBodyRead(req *http.Request) (*http.Request, []byte, error) {
	if req.Body == nil || req.Body == http.NoBody {
		return req, nil, nil
	}
	defer req.Body.Close()
	body, err := io.ReadAll(req.Body)
	sendable := req.Clone(req.Context())
	sendable.Body = io.NopCloser(bytes.NewReader(body))
	return sendable, body, err
}
