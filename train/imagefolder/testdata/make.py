"""Writes one picture, whose four quarters differ, in many forms."""

import numpy as np
from PIL import Image

quarters = np.array([[[255, 0, 0], [0, 255, 0]], [[0, 0, 255], [255, 255, 255]]], np.uint8)
pixels = quarters.repeat(16, 0).repeat(16, 1)
picture = Image.fromarray(pixels)
picture.save("plain.png")
picture.save("plain.jpg", quality=95, subsampling=0)
picture.convert("P").save("palette.gif")
picture.convert("P", palette=Image.Palette.ADAPTIVE, colors=4).save("palette.bmp")
picture.convert("CMYK").save("cmyk.jpg", quality=95)

exif = Image.Exif()
exif[0x112] = 6
turned = picture.transpose(Image.Transpose.ROTATE_90)
turned.save("turned.jpg", exif=exif, quality=95, subsampling=0, progressive=True)
turned.save("turned.png", exif=exif)
turned.save("turned.webp", exif=exif, lossless=True)
turned.save("turned.tiff", exif=exif, compression="tiff_adobe_deflate")
picture.save("lossy.webp", quality=100)

# Under the transparent quarter, which should come out white, the colour is black.
transparent = np.array(picture.convert("RGBA"))
transparent[16:, 16:] = 0
Image.fromarray(transparent).save("transparent.png")

grey = picture.convert("L")
grey.save("grey.jpg", quality=95)
Image.fromarray(np.array(grey).astype(np.uint16) * 257).save("grey16.png")
