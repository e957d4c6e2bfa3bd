package readiness

func serviceReady(r resource) Verdict {
	spec := r.Get("spec")
	if spec.Str("type") != "LoadBalancer" {
		return present
	}
	if spec.Get("externalIPs").Len() > 0 {
		return met("has external IPs")
	}
	return ingressReady(r)
}

func ingressReady(r resource) Verdict {
	for point := range r.status.Get("loadBalancer").Get("ingress").Items {
		if point.Str("ip") != "" || point.Str("hostname") != "" {
			return met("has an address")
		}
	}
	return Verdict{Pending, "NoAddress", "has no load balancer address yet"}
}
