package wire

// UploadProgress is how far a file of events has been sent. With it, a later run on any machine can
// tell the same file, mended or appended to, from another that begins alike.
type UploadProgress struct {
	Name      string `json:"name" doc:"The file's name."`
	FirstLine string `json:"firstLine" doc:"A hash of its first line."`
	Digest    string `json:"digest" doc:"A hash of all the lines that were sent."`
	Finished  bool   `json:"finished" doc:"Whether those were all that it had."`
}

// Upload is a file's stored progress.
type Upload struct {
	ID string `json:"id"`
	UploadProgress
	UpdatedAt Time `json:"updatedAt"`
}

// UploadQuery chooses uploads.
type UploadQuery struct {
	PageQuery
	FirstLine string `query:"firstLine" doc:"Only those that were stored with this hash."`
}
