package ruleset

import "slices"

const (
	// maxShares bounds the cost of a gated pod, which is placed once for each.
	maxShares = 16
	// maxWeight keeps the products in Shares.Of within 64 bits.
	maxWeight = 1_000_000
)

func (v *validator) shares(p *Placement, at *path) {
	switch shares := p.Shares; {
	case shares == nil:
		return
	case p.Pool != "":
		v.invalid(at, "cannot be used with pool; make that pool one of the shares, or keep one of the two")
	case len(shares) == 0:
		v.invalid(at, "is empty; list the pools to split the replicas over, or remove it")
	case len(shares) > maxShares:
		v.invalid(at, "has more than %d shares; give some of the pools one label, and make them one", maxShares)
		return
	case !slices.ContainsFunc(shares, func(s Share) bool { return s.Max == 0 }):
		v.invalid(at, "every share has a max, which leaves further replicas nowhere to go; remove one")
	}
	for i := range p.Shares {
		share, at := &p.Shares[i], at.item(i)
		v.share(share, at)
		if first := slices.IndexFunc(p.Shares, func(s Share) bool { return s.Pool == share.Pool }); first < i && share.Pool != "" {
			v.invalid(at.field("pool"), "is the pool of share %d too; give each pool one share, with a min, a weight and a max", first)
		}
	}
}

func (v *validator) share(share *Share, at *path) {
	v.poolName(share.Pool, at.field("pool"))
	v.optionalCount(share.Max, at.field("max"))
	if share.Min < 0 {
		v.invalid(at.field("min"), "must not be negative; give a number of replicas, or remove it")
	} else if share.Max > 0 && share.Min > share.Max {
		v.invalid(at.field("min"), "is above the max of %d; lower it, or raise the max", share.Max)
	}
	if share.Weight < 0 || share.Weight > maxWeight {
		v.invalid(at.field("weight"), "must be from 0 to %d; only the ratio to the other weights counts", maxWeight)
	}
}
