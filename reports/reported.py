"""Figures as the two papers report them. They are shown only in columns marked so."""

# Paper A (DFCNN). Each row is SSIM, PSNR, GMSD, FSIM, VIF.
METRICS = ("ssim", "psnr", "gmsd", "fsim", "vif")
MAYO = {
    "ldct": (0.8585, 30.2805, 0.0876, 0.9452, 0.4643),
    "bm3d": (0.9110, 33.2346, 0.0625, 0.9616, 0.5225),
    "redcnn": (0.9132, 33.3665, 0.0584, 0.9621, 0.5193),
    "edcnn": (0.9081, 33.2217, 0.0605, 0.9614, 0.5204),
    "ctformer": (0.9141, 33.3942, 0.0589, 0.9625, 0.5259),
    "qae": (0.9161, 33.6436, 0.0581, 0.9625, 0.5302),
    "cncl": (0.9186, 33.1521, 0.0636, 0.9598, 0.5371),
    "ed-ducnn": (0.9182, 33.4491, 0.0581, 0.9628, 0.5265),
    "dfcnn": (0.9200, 33.9166, 0.0578, 0.9632, 0.5409),
}
# Piglet, trained at 50%: (SSIM, PSNR) for the methods in MAYO's order.
_PIGLET = {
    0.5: (
        (0.9041, 0.9290, 0.9323, 0.9237, 0.9314, 0.9315, 0.9283, 0.9363, 0.9396),
        (31.6362, 32.5492, 32.8117, 32.6239, 32.8068, 32.6588, 31.1114, 33.0261, 34.0525),
    ),
    0.25: (
        (0.8683, 0.9079, 0.9106, 0.8982, 0.9058, 0.9074, 0.9075, 0.9166, 0.9226),
        (28.6568, 29.8138, 30.0259, 29.8145, 29.9176, 29.8093, 29.3702, 30.2352, 31.0245),
    ),
    0.1: (
        (0.8444, 0.8810, 0.8929, 0.8772, 0.8782, 0.8842, 0.8915, 0.8787, 0.9022),
        (27.8282, 29.6173, 30.3414, 29.7752, 29.7070, 29.7131, 29.6315, 29.0842, 30.1318),
    ),
    0.05: (
        (0.8073, 0.8766, 0.8456, 0.8323, 0.8310, 0.8346, 0.8555, 0.8234, 0.8519),
        (25.0477, 28.3753, 27.1331, 26.5800, 26.5983, 26.4767, 27.4803, 25.7191, 27.0383),
    ),
}
PIGLET = {dose: dict(zip(MAYO, zip(*columns, strict=True), strict=True)) for dose, columns in _PIGLET.items()}
ABLATION_A = {
    "ldct": MAYO["ldct"][:2],
    "dfcnn": MAYO["dfcnn"][:2],
    "dfcnn no DCT branch": (0.9163, 33.2773),
    "dfcnn no combination network": (0.9180, 33.6432),
    "dfcnn L1 loss alone": (0.9183, 33.7531),
}
# Millions of parameters, and seconds on the authors' GPU.
COSTS = {
    "redcnn": (0.47, 0.157),
    "edcnn": (0.08, 0.031),
    "ctformer": (1.45, 2.385),
    "qae": (0.22, 0.016),
    "cncl": (46.59, 0.472),
    "ed-ducnn": (1.53, 0.308),
    "dfcnn": (20.56, 0.104),
}

# Paper B (NCS-Unet): SSIM and PSNR; then CBF, CBV and MTT, for which it gives no units.
SERIES = {
    "ldct": (0.5031, 30.08),
    "dfr": (0.6774, 36.03),
    "bm3d": (0.6714, 37.88),
    "redcnn": (0.7187, 39.07),
    "ncs-unet": (0.8212, 39.20),
    "ncs-unet no pyramid or Sobel": (0.5483, 35.75),
    "ncs-unet no pyramid": (0.6097, 37.49),
    "ncs-unet no Sobel": (0.7032, 38.08),
}
MAPS = {
    "mean": {
        "normal-dose": (64.40, 3.11, 170.26),
        "ldct": (91.54, 4.28, 162.00),
        "dfr": (85.28, 3.34, 165.86),
        "bm3d": (59.17, 2.99, 183.24),
        "redcnn": (77.57, 3.84, 180.56),
        "ncs-unet": (60.30, 3.13, 189.92),
    },
    "rmse": {
        "ldct": (33.14, 33.80, 31.37),
        "dfr": (38.24, 30.10, 28.63),
        "bm3d": (27.13, 30.03, 28.32),
        "redcnn": (26.32, 29.01, 27.84),
        "ncs-unet": (24.08, 27.32, 27.96),
        "ncs-unet no pyramid or Sobel": (30.04, 30.13, 29.72),
        "ncs-unet no pyramid": (25.16, 28.49, 27.76),
        "ncs-unet no Sobel": (25.59, 28.33, 27.54),
    },
    "mape": {
        "ldct": (22.73, 30.10, 16.49),
        "dfr": (18.26, 26.41, 15.73),
        "bm3d": (18.13, 27.68, 18.03),
        "redcnn": (17.62, 27.26, 17.05),
        "ncs-unet": (15.34, 23.78, 16.78),
        "ncs-unet no pyramid or Sobel": (18.89, 26.56, 16.60),
        "ncs-unet no pyramid": (16.13, 24.98, 16.93),
        "ncs-unet no Sobel": (17.11, 25.45, 15.82),
    },
}
