package mysql

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"berth.dev/berth/api"
	perconav1 "berth.dev/berth/api/percona/v1"
	"berth.dev/berth/internal/controller/mysql/specs"
	"berth.dev/berth/internal/instance/mysql/member"
	"berth.dev/berth/internal/runtime/kube"
	"berth.dev/berth/internal/runtime/status"
)

const (
	// graceAnnotation on a cluster says how long a replaced password goes on working.
	graceAnnotation = "berth.dev/old-password-grace"
	// defaultGrace is time for the kubelet to update a mounted Secret, and for an application to read it.
	defaultGrace = 5 * time.Minute
	// accountsPeriod is how soon an account that was dropped by hand is back.
	accountsPeriod  = 5 * time.Minute
	accountsTimeout = 30 * time.Second
	reasonNoPrimary = "NoPrimary"
)

// accountant keeps a cluster's users and their Secrets, and says how that went in the condition UsersApplied.
type accountant struct {
	client  client.Client
	applier *kube.Applier
	lines   *lines
}

// accounting is one reconcile of one cluster.
type accounting struct {
	*accountant
	*workload

	wanted member.Accounts
	// faults has what is wrong, by user.
	faults map[string]string
	// applied says that the primary has the accounts that have no fault.
	applied bool
	again   time.Duration
}

// Reconcile implements reconcile.Reconciler.
func (a *accountant) Reconcile(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
	c, err := findCluster(ctx, a.client, request.NamespacedName)
	if c.PerconaServerMySQL == nil || c.DeletionTimestamp != nil || api.IsImporting(c) {
		return kube.Result(0, err)
	}
	p := &accounting{accountant: a, faults: map[string]string{}, again: accountsPeriod}
	p.workload, err = readWorkload(ctx, a.client, c)
	if err != nil || p.foreign().Reason != "" {
		return kube.Result(idlePeriod, err)
	}
	var failure error
	err = kube.UpdateStatus(ctx, a.client, c.PerconaServerMySQL, func() {
		var obstacle status.Outcome
		obstacle, failure = classify(p.sync(ctx))
		if !kube.IsStale(failure) {
			setObstacle(c, conditionUsers, obstacle)
		}
	})
	return kube.Result(p.again, errors.Join(failure, err))
}

func (p *accounting) sync(ctx context.Context) (obstacle status.Outcome, err error) {
	p.wanted.Grace = defaultGrace
	if text, isSet := p.Annotations[graceAnnotation]; isSet {
		p.wanted.Grace, err = time.ParseDuration(text)
		if err != nil || p.wanted.Grace < 0 {
			return status.Stalled(reasonInvalid, "the annotation %s must be a duration, such as 10m", graceAnnotation), nil
		}
	}
	if err := p.readSystemUsers(ctx); err != nil {
		return obstacle, err
	}
	for i, user := range p.Spec.Users {
		if slices.ContainsFunc(p.Spec.Users[:i], func(other perconav1.User) bool { return other.Name == user.Name }) {
			p.fault(user.Name, "it is in spec.users twice")
		} else if err := p.readUser(ctx, user); err != nil {
			return obstacle, err
		}
	}
	p.applied, err = isStandby(ctx, p.client, p.Cluster)
	if err != nil {
		return obstacle, err
	} else if p.applied {
		// The Secrets are then the user's to match with the source, and the bindings follow them.
		obstacle, p.again = status.Waiting(reasonStandby, "a standby has its source's accounts, and gets its own when it is promoted"), idlePeriod
	} else {
		obstacle = p.apply(ctx)
	}
	if err := errors.Join(p.syncBindings(ctx), p.syncAppliedPasswords(ctx)); err != nil || len(p.faults) == 0 {
		return obstacle, err
	}
	var faults []string
	for _, name := range slices.Sorted(maps.Keys(p.faults)) {
		faults = append(faults, fmt.Sprintf("user %q: %s", name, p.faults[name]))
	}
	p.again = min(p.again, idlePeriod)
	return status.Stalled(reasonInvalid, "%s", strings.Join(faults, "; ")), nil
}

// fault leaves an account as it is.
func (p *accounting) fault(name, format string, args ...any) {
	p.faults[name], p.wanted.Keep = fmt.Sprintf(format, args...), append(p.wanted.Keep, name)
}

// readSystemUsers fills in missing passwords, from the applied copy if it has them, so that a deleted Secret changes none.
func (p *accounting) readSystemUsers(ctx context.Context) error {
	secret, err := kube.Find[corev1.Secret](ctx, p.client, p.Namespace, p.PasswordsName())
	applied, appliedErr := kube.Find[corev1.Secret](ctx, p.client, p.Namespace, p.AppliedPasswordsName())
	if err := errors.Join(err, appliedErr); err != nil {
		return err
	}
	fill := func() {
		data := entries{}
		for _, account := range specs.SystemUsers {
			data[account.Name] = cmp.Or(applied, &corev1.Secret{}).Data[account.Name]
			if data[account.Name] == nil {
				data[account.Name] = specs.NewPassword()
			}
		}
		maps.Copy(data, secret.Data)
		secret.Data = data
	}
	if secret == nil {
		secret = &corev1.Secret{ObjectMeta: p.Meta(p.PasswordsName(), specs.MySQL)}
		fill()
		err = p.client.Create(ctx, secret)
	} else {
		err = kube.Patch(ctx, p.client, secret, fill)
	}
	for name := range secret.Data {
		if !specs.IsSystemUser(name) && name != specs.PMMTokenKey {
			p.faults[name] = fmt.Sprintf("it is in Secret %s, and is no system user: declare it in spec.users", secret.Name)
		}
	}
	for _, account := range specs.SystemUsers {
		p.add(account, secret, account.Name)
	}
	return err
}

func (p *accounting) add(account member.Account, secret *corev1.Secret, key string) {
	if err := specs.CheckPassword(secret.Data[key]); err != nil {
		p.fault(account.Name, "%s in Secret %s %v", key, secret.Name, err)
		return
	}
	account.Password = string(secret.Data[key])
	p.wanted.Accounts = append(p.wanted.Accounts, account)
}

func (p *accounting) readUser(ctx context.Context, user perconav1.User) error {
	account, mistake := specs.AccountOf(user)
	if mistake != nil {
		p.fault(user.Name, "%v", mistake)
		return nil
	}
	name, key, generated := p.PasswordOf(user)
	secret, err := kube.Find[corev1.Secret](ctx, p.client, p.Namespace, name)
	if err == nil && secret == nil && generated {
		secret = &corev1.Secret{ObjectMeta: p.Meta(name, specs.MySQL), Data: entries{key: specs.NewPassword()}}
		err = p.client.Create(ctx, secret)
	}
	if secret == nil {
		p.fault(user.Name, "Secret %s must exist, with the key %s", name, key)
	} else {
		p.add(account, secret, key)
	}
	return err
}

func (p *accounting) apply(ctx context.Context) (none status.Outcome) {
	i := slices.IndexFunc(p.pods, func(pod *corev1.Pod) bool { return pod.Labels[specs.PrimaryLabel] != "" })
	if i < 0 {
		return status.Waiting(reasonNoPrimary, "the users wait for a primary")
	}
	ctx, cancel := context.WithTimeout(ctx, accountsTimeout)
	defer cancel()
	var result *member.AccountsResult
	line, err := p.lines.to(ctx, p.Cluster)
	if err == nil {
		result, err = line.SetAccounts(ctx, p.pods[i].Status.PodIP, p.wanted)
	}
	if err != nil {
		p.again = busyPeriod
		return status.Waiting(reasonNoPrimary, "the users wait for %s: %v", p.pods[i].Name, err)
	}
	maps.Copy(p.faults, result.Faults)
	p.applied, p.again = true, min(cmp.Or(result.Again, p.again), p.again)
	return none
}

// isApplied reports whether the servers are known to take the account's password.
func (p *accounting) isApplied(name string) bool { return p.applied && p.faults[name] == "" }

func (p *accounting) syncAppliedPasswords(ctx context.Context) error {
	_, err := keepSecret(ctx, p.client, p.Cluster, p.AppliedPasswordsName(), func(stored entries) (entries, error) {
		data := entries{}
		maps.Copy(data, stored)
		for _, account := range p.wanted.Accounts {
			if specs.IsSystemUser(account.Name) && (data[account.Name] == nil || p.isApplied(account.Name)) {
				data[account.Name] = []byte(account.Password)
			}
		}
		return data, nil
	})
	return err
}

// syncBindings gives a binding a new password only once the servers take it.
func (p *accounting) syncBindings(ctx context.Context) error {
	var stored corev1.SecretList
	certificate, err := kube.Find[corev1.Secret](ctx, p.client, p.Namespace, p.TLSName())
	if err := errors.Join(err, p.client.List(ctx, &stored, client.InNamespace(p.Namespace), client.MatchingLabels(p.Members()))); err != nil {
		return err
	}
	unwanted := map[string]*corev1.Secret{}
	for _, secret := range kube.Pointers(stored.Items) {
		if secret.Type == bindingType {
			unwanted[secret.Name] = secret
		}
	}
	bindings := map[string]string{}
	for _, account := range p.wanted.Accounts {
		name := p.BindingName(account.Name)
		last := unwanted[name]
		if (specs.IsSystemUser(account.Name) && account.Name != specs.Root) || (last == nil && p.faults[account.Name] != "") {
			continue
		} else if last != nil && !p.isApplied(account.Name) {
			account.Password = string(last.Data[specs.PasswordKey])
		}
		binding := &corev1.Secret{ObjectMeta: p.Meta(name, specs.MySQL), Type: bindingType, Data: p.BindingData(account, cmp.Or(certificate, &corev1.Secret{}).Data[specs.CAKey])}
		if _, err := p.applier.Apply(ctx, p.PerconaServerMySQL, binding); err != nil {
			return err
		}
		bindings[account.Name] = name
	}
	for _, user := range p.wanted.Keep {
		if name := p.BindingName(user); unwanted[name] != nil {
			bindings[user] = name
		}
	}
	for _, name := range bindings {
		delete(unwanted, name)
	}
	for _, secret := range unwanted {
		err = errors.Join(err, p.applier.Remove(ctx, p.PerconaServerMySQL, secret))
	}
	if name := bindings[specs.Root]; name != "" {
		p.Status.Binding = &corev1.LocalObjectReference{Name: name}
	}
	delete(bindings, specs.Root)
	p.Status.UserBindings = bindings
	return err
}

const bindingType corev1.SecretType = "servicebinding.io/mysql"
