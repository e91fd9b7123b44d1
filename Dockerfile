FROM golang:1.27-alpine AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
RUN CGO_ENABLED=0 go build -trimpath -ldflags '-s -w' -o /out/recapito ./cmd/recapito

FROM alpine:3
RUN adduser -D -H -u 10001 recapito && install -d -o recapito -m 0700 /data
COPY --from=build /out/recapito /usr/local/bin/recapito
USER 10001
ENV RECAPITO_LISTEN=0.0.0.0:8080 RECAPITO_DATA_DIR=/data
EXPOSE 8080
ENTRYPOINT ["recapito"]
CMD ["serve"]
