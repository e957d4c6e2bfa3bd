package waits

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/kubewait/kubewait/condition"
	"github.com/kubewait/kubewait/internal/engine"
	"github.com/kubewait/kubewait/internal/testbed"
	"github.com/kubewait/kubewait/waitfor"
)

func TestTheSummaryGetsOutWhenTheSchemaRefusesTheRest(t *testing.T) {
	t.Parallel()
	for title, tc := range map[string]struct {
		limit  func(*props)
		stored []string
	}{
		"at most eight": {func(list *props) { list.MaxItems = new(int64(8)) }, []string{"Ready", "Reconciling"}},
		"an enum":       {onlyReadyAndDeleted, []string{"Ready"}},
	} {
		t.Run(title, func(t *testing.T) {
			s := newSpace(t)
			kind := kindWithConditions(t, tc.limit, usualFields...)
			op := s.start(setup{owner: kind.Object("", ""), reconcileAny: func(ctx context.Context, w *waitfor.Waiter, o client.Object) (reconcile.Result, error) {
				pass := w.Begin(o)
				for i := range 20 {
					pass.Until(ctx, waitfor.Wait{Name: fmt.Sprint("Step", i), For: (&service{}).subject()})
				}
				pass.Set(theirs("Ready"))
				pass.Set(theirs("Reconciling"))
				(*engine.Pass)(pass).Summary("Ready", "Reconciling")
				return pass.Commit(ctx).Result()
			}})
			owner := kind.Object(s.ns, "a")
			s.create(owner)
			assert.ErrorContains(t, op.awaitError("a"), "StoreAnnotation")
			for _, conditionType := range tc.stored {
				assert.Equal(t, "True", entryOf(t, owner, conditionType)["status"])
			}
			testbed.Eventually(t, func(c *assert.CollectT) {
				assert.Greater(c, len(op.results("a")), 4)
				require.Len(c, s.events(c, "a"), 1)
				assert.Regexp(c, `^Warning StatusRefused .*StoreAnnotation.* is invalid: \[?(status\.)?conditions`, s.events(c, "a")[0])
			})
			assert.LessOrEqual(t, op.writes(), 1, "the retries go on storing the summary")
		})
	}
}

// answer replies in the API server's place.
func answer[T any](code int, body T) (*http.Response, error) {
	encoded, err := json.Marshal(body)
	return &http.Response{StatusCode: code, Header: http.Header{"Content-Type": {"application/json"}}, Body: io.NopCloser(bytes.NewReader(encoded))}, err
}

func TestAWebhooksRefusalIsBlamedOnNothingElse(t *testing.T) {
	t.Parallel()
	for reason, code := range map[metav1.StatusReason]int{metav1.StatusReasonForbidden: 403, metav1.StatusReasonInvalid: 422} {
		t.Run(string(reason), func(t *testing.T) {
			s := newSpace(t)
			op := s.prepare(setup{wait: always(waitfor.Wait{For: (&service{}).subject()})})
			op.Requests.Intercept(statusPatch, func(context.Context, testbed.Request, testbed.Send) (*http.Response, error) {
				return answer(code, metav1.Status{
					TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Status"}, Status: metav1.StatusFailure, Code: int32(code), Reason: reason,
					Message: `admission webhook "freeze.example" denied the request: not on a Friday`,
					Details: &metav1.StatusDetails{Causes: []metav1.StatusCause{{Type: metav1.CauseTypeFieldValueInvalid, Field: "status"}}},
				})
			})
			op.Run()
			s.createOwner("a")
			err := op.awaitError("a")
			assert.ErrorContains(t, err, "not on a Friday")
			assert.NotRegexp(t, "grant|schema", err.Error())
		})
	}
}

func TestAPolicysRefusalIsNotBlamedOnTheSchema(t *testing.T) {
	s := newSpace(t)
	kind := kindWithConditions(t, anyList, usualFields...)
	s.create(&admissionv1.ValidatingAdmissionPolicy{ObjectMeta: metav1.ObjectMeta{Name: s.ns}, Spec: admissionv1.ValidatingAdmissionPolicySpec{
		MatchConstraints: &admissionv1.MatchResources{ResourceRules: []admissionv1.NamedRuleWithOperations{{RuleWithOperations: admissionv1.RuleWithOperations{
			Operations: []admissionv1.OperationType{admissionv1.Update},
			Rule:       admissionv1.Rule{APIGroups: []string{kind.Group}, APIVersions: []string{"v1"}, Resources: []string{kind.Resource() + "/status"}},
		}}}},
		Validations: []admissionv1.Validation{{Expression: "false", Message: "not on a Friday"}},
	}})
	s.create(&admissionv1.ValidatingAdmissionPolicyBinding{
		ObjectMeta: metav1.ObjectMeta{Name: s.ns},
		Spec:       admissionv1.ValidatingAdmissionPolicyBindingSpec{PolicyName: s.ns, ValidationActions: []admissionv1.ValidationAction{admissionv1.Deny}},
	})
	owner := kind.Object(s.ns, "a")
	s.create(owner)
	testbed.Eventually(t, func(c *assert.CollectT) {
		assert.ErrorContains(c, testbed.Client().Status().Update(t.Context(), owner), "not on a Friday")
	})

	svc := service{state: condition.Met}
	op := s.start(setup{owner: kind.Object("", ""), reconcileAny: func(ctx context.Context, w *waitfor.Waiter, o client.Object) (reconcile.Result, error) {
		return w.Until(ctx, o, waitfor.Wait{Name: name, For: svc.subject()}).Result()
	}})
	err := op.awaitError("a")
	assert.ErrorContains(t, err, "not on a Friday")
	assert.NotContains(t, err.Error(), "schema")
}
