package main

import (
	"context"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
)

// simulateWorkloads does what the story needs of kube-controller-manager. It writes
// with c, since the operator's role does not allow it.
func simulateWorkloads(mgr ctrl.Manager, c client.Client) error {
	if err := ctrl.NewControllerManagedBy(mgr).For(&batchv1.Job{}).Complete(reconcile.AsReconciler(c, simulatedJobs{c})); err != nil {
		return err
	}
	return ctrl.NewControllerManagedBy(mgr).For(&appsv1.Deployment{}).Complete(reconcile.AsReconciler(c, simulatedDeployments{c}))
}

type simulatedJobs struct{ client.Client }

func (c simulatedJobs) Reconcile(ctx context.Context, job *batchv1.Job) (ctrl.Result, error) {
	if job.Status.CompletionTime != nil {
		return ctrl.Result{}, nil
	}
	now := metav1.Now()
	job.Status = batchv1.JobStatus{StartTime: &now, CompletionTime: &now, Succeeded: 1, Conditions: []batchv1.JobCondition{
		{Type: batchv1.JobSuccessCriteriaMet, Status: corev1.ConditionTrue},
		{Type: batchv1.JobComplete, Status: corev1.ConditionTrue},
	}}
	return ctrl.Result{}, c.Status().Update(ctx, job)
}

type simulatedDeployments struct{ client.Client }

func (c simulatedDeployments) Reconcile(ctx context.Context, web *appsv1.Deployment) (ctrl.Result, error) {
	if controllerutil.RemoveFinalizer(web, metav1.FinalizerDeleteDependents) {
		return ctrl.Result{}, c.Update(ctx, web)
	}
	n := *web.Spec.Replicas
	web.Status = appsv1.DeploymentStatus{ObservedGeneration: web.Generation, Replicas: n, UpdatedReplicas: n, ReadyReplicas: n, AvailableReplicas: n}
	return ctrl.Result{}, c.Status().Update(ctx, web)
}
