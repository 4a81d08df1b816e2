package video

import (
	"bytes"
	"encoding/binary"

	"github.com/kovidgoyal/imaging/prism/meta/jpegmeta"
)

// embedded returns the EXIF block and the ICC profile that a picture holds, either of which may be nil.
// The library reads only JPEG, because for the other formats it allocates whatever length a chunk claims.
func (p picture) embedded() (exif, profile []byte) {
	switch p.format {
	case formatJPEG:
		if blocks, err := jpegmeta.ExtractMetadata(bytes.NewReader(p.data)); err == nil && blocks != nil {
			exif = blocks.ExifData()
			profile, _ = blocks.ICCProfileData()
		}
	case formatPNG, formatAPNG:
		for kind, chunk := range pngChunks(p.data) {
			switch kind {
			case "eXIf":
				exif = chunk
			case "iCCP":
				_, compressed, _ := bytes.Cut(chunk, []byte{0, 0}) // the end of its name, and the method
				profile = inflate(compressed)
			}
		}
	case formatWebP:
		for kind, chunk := range webpChunks(p.data) {
			switch kind {
			case "EXIF":
				exif = chunk
			case "ICCP":
				profile = chunk
			}
		}
	case formatTIFF:
		if _, tagged := p.tags["ICC_Profile"]; tagged {
			const signatureOffset = 36 // imagemeta gives the tag's value only as text
			profile = p.data[max(bytes.Index(p.data, []byte("acsp"))-signatureOffset, 0):]
		}
	}
	return exif, profile
}

// profileFits reports whether all the sizes that an ICC profile states lie within it. Its parser
// allocates them unchecked. Reference: ICC.1:2022, sections 7.3, 10.6 and 10.12.
func profileFits(profile []byte) bool {
	const header, entry = 128, 12
	number := func(data []byte, at int) int {
		if at+4 > len(data) {
			return 0
		}
		return int(binary.BigEndian.Uint32(data[at:]))
	}
	tableEnd := header + 4 + entry*number(profile, header)
	if tableEnd > min(len(profile), header+4+entry*256) {
		return false
	}
	for at := header + 4; at < tableEnd; at += entry {
		start, size := number(profile, at+4), number(profile, at+8)
		if start < tableEnd || start+size > min(len(profile), maxMetadata) {
			return false
		}
		tag := profile[start:][:size]
		kind := string(tag[:min(size, 4)])
		isTable := kind == "mAB " || kind == "mBA "
		if grid := number(tag, 24); isTable && grid != 0 && number(tag, grid+16)>>24 == 0 { // its entries have no bytes
			return false
		}
		for _, curve := range bytes.Split(tag, []byte("curv"))[1:] {
			if (isTable || kind == "curv") && 2*number(curve, 4) > size {
				return false
			}
		}
	}
	return true
}
