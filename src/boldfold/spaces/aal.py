"""The names of the AAL atlas (Tzourio-Mazoyer et al. 2002), known by its four-digit labels."""

import re

# Each label is the left side's, and the next number is the right side's.
_PAIRS = """
2001 Precentral  2101 Frontal_Sup  2111 Frontal_Sup_Orb  2201 Frontal_Mid  2211 Frontal_Mid_Orb
2301 Frontal_Inf_Oper  2311 Frontal_Inf_Tri  2321 Frontal_Inf_Orb  2331 Rolandic_Oper
2401 Supp_Motor_Area  2501 Olfactory  2601 Frontal_Sup_Medial  2611 Frontal_Med_Orb  2701 Rectus
3001 Insula  4001 Cingulum_Ant  4011 Cingulum_Mid  4021 Cingulum_Post  4101 Hippocampus
4111 ParaHippocampal  4201 Amygdala  5001 Calcarine  5011 Cuneus  5021 Lingual  5101 Occipital_Sup
5201 Occipital_Mid  5301 Occipital_Inf  5401 Fusiform  6001 Postcentral  6101 Parietal_Sup
6201 Parietal_Inf  6211 SupraMarginal  6221 Angular  6301 Precuneus  6401 Paracentral_Lobule
7001 Caudate  7011 Putamen  7021 Pallidum  7101 Thalamus  8101 Heschl  8111 Temporal_Sup
8121 Temporal_Pole_Sup  8201 Temporal_Mid  8211 Temporal_Pole_Mid  8301 Temporal_Inf
9001 Cerebelum_Crus1  9011 Cerebelum_Crus2  9021 Cerebelum_3  9031 Cerebelum_4_5  9041 Cerebelum_6
9051 Cerebelum_7b  9061 Cerebelum_8  9071 Cerebelum_9  9081 Cerebelum_10
"""
_VERMIS = ("1_2", "3", "4_5", "6", "7", "8", "9", "10")

AAL_NAMES = {
    int(label) + offset: f"{name}_{side}"
    for label, name in re.findall(r"(\d+) (\w+)", _PAIRS)
    for offset, side in enumerate("LR")
} | {9100 + 10 * number: f"Vermis_{lobule}" for number, lobule in enumerate(_VERMIS)}
