package service

import (
	"cmp"
	"context"
	"time"

	"github.com/recapito-dev/recapito/internal/webhook"
	"github.com/recapito-dev/recapito/wire"
)

// PutUpload notes how far a file has been sent.
func (s *Service) PutUpload(ctx context.Context, tenant, id string, in wire.UploadProgress) (wire.Upload, error) {
	err := cmp.Or(webhook.CheckID("id", id), webhook.CheckID("firstLine", in.FirstLine), webhook.CheckID("digest", in.Digest))
	for field, hash := range map[string]string{"series": in.Series, "name": in.Name, "path": in.Path, "lastLine": in.LastLine} {
		err = cmp.Or(err, webhook.CheckText(field, hash, 128))
	}
	if err != nil {
		return wire.Upload{}, err
	}
	upload := wire.Upload{ID: id, UploadProgress: in, UpdatedAt: wire.Time(time.Now())}
	return upload, s.db.Config.PutUpload(ctx, tenant, upload)
}

// Uploads lists how far files have been sent.
func (s *Service) Uploads(ctx context.Context, tenant string, q wire.UploadQuery) (page wire.Page[wire.Upload], err error) {
	before, limit, err := namedPageBounds(q.PageQuery)
	if err := cmp.Or(err, webhook.CheckText("firstLine", q.FirstLine, 255)); err != nil {
		return page, err
	}
	uploads, err := s.db.Config.Uploads(ctx, tenant, q.FirstLine, before.at, before.name, limit+1)
	uploads, more := cut(uploads, limit)
	return pageOf(uploads, more, func(u wire.Upload) wire.Upload { return u },
		func(u wire.Upload) string { return namedCursor{u.UpdatedAt.Std(), u.ID}.String() }), err
}
