package video

import (
	"image"
	"image/color"

	"github.com/disintegration/imaging"
)

// toNRGBA converts a decoded picture to 8 bits a channel.
func toNRGBA(img image.Image, from format) *image.NRGBA {
	// WebP's luma and chroma have video's range, though its decoder returns JPEG's type.
	limited := from == formatWebP
	switch img := img.(type) {
	case *image.NRGBA:
		return img
	case *image.YCbCr:
		return fromYCbCr(img, limited)
	case *image.NYCbCrA:
		frame := fromYCbCr(&img.YCbCr, limited)
		for i := range len(frame.Pix) / 4 {
			frame.Pix[4*i+3] = img.A[img.AOffset(i%img.Rect.Dx(), i/img.Rect.Dx())]
		}
		return frame
	}
	return imaging.Clone(img)
}

// fillPalette makes an index past the palette black, as in browsers.
func fillPalette(img *image.Paletted) {
	for len(img.Palette) < 256 {
		img.Palette = append(img.Palette, color.Black)
	}
}

// overWhite makes img opaque, in place.
func overWhite(img *image.NRGBA) *image.NRGBA {
	for pixel := img.Pix; len(pixel) >= 4; pixel = pixel[4:] {
		if alpha := int(pixel[3]); alpha != 255 {
			for c, level := range pixel[:3] {
				pixel[c] = uint8((int(level)*alpha + 255*(255-alpha) + 127) / 255)
			}
			pixel[3] = 255
		}
	}
	return img
}

// fromYCbCr converts by BT.601 and interpolates halved chroma linearly, as libjpeg and
// libwebp do. The image package repeats it, which leaves steps along coloured edges.
func fromYCbCr(img *image.YCbCr, limited bool) *image.NRGBA {
	black, lumaGain, chromaGain := float32(0), float32(1), float32(1)
	if limited {
		black, lumaGain, chromaGain = 16, 255.0/219, 255.0/224
	}
	halvedY := img.SubsampleRatio == image.YCbCrSubsampleRatio420 || img.SubsampleRatio == image.YCbCrSubsampleRatio440
	halvedX := img.SubsampleRatio == image.YCbCrSubsampleRatio420 || img.SubsampleRatio == image.YCbCrSubsampleRatio422
	// neighbour returns a pixel that has the second nearest chroma sample to pixel i.
	neighbour := func(i, size int, halved bool) int {
		if !halved {
			return i
		}
		return min(max(i-1+i%2*2, 0), size-1)
	}
	level := func(value float32) uint8 { return uint8(min(max(value+0.5, 0), 255)) }

	w, h := img.Rect.Dx(), img.Rect.Dy()
	frame := image.NewNRGBA(image.Rect(0, 0, w, h))
	blue, red := make([]int32, w), make([]int32, w) // 4 x the chroma of one row
	for y := range h {
		step := img.COffset(0, neighbour(y, h, halvedY)) - img.COffset(0, y)
		for x := range w {
			i := img.COffset(x, y)
			blue[x] = 3*int32(img.Cb[i]) + int32(img.Cb[i+step])
			red[x] = 3*int32(img.Cr[i]) + int32(img.Cr[i+step])
		}
		for x, sample := range img.Y[y*img.YStride:][:w] {
			other := neighbour(x, w, halvedX)
			luma := (float32(sample) - black) * lumaGain
			cb := (float32(3*blue[x]+blue[other])/16 - 128) * chromaGain
			cr := (float32(3*red[x]+red[other])/16 - 128) * chromaGain
			pixel := frame.Pix[4*(y*w+x):][:4]
			pixel[0] = level(luma + 1.402*cr)
			pixel[1] = level(luma - 0.344136*cb - 0.714136*cr)
			pixel[2] = level(luma + 1.772*cb)
			pixel[3] = 255
		}
	}
	return frame
}
