from denoisers.sampling import Patches


class RandomisedPatches(Patches):
    pass
